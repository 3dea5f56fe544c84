add_library(stepscope_store STATIC
  allocation_log.cpp catalog.cpp history.cpp lane.cpp snapshot.cpp span_chunk.cpp store.cpp tensor_shelf.cpp
  open_work.cpp
  anomalies.cpp digests.cpp history_compactor.cpp norm_rises.cpp step_log.cpp
  ingest/checkpoint.cpp ingest/compaction.cpp ingest/history_restore.cpp
  ingest/definition_ingest.cpp ingest/history_ingest.cpp ingest/phase_tracker.cpp
  recording_state.cpp ingest/recording_ingest.cpp
  ingest/step_builder.cpp ingest/step_measurements.cpp)
target_sources(stepscope_store PRIVATE clocks.cpp jobs.cpp
  ingest/clock_aligner.cpp ingest/distributed_ingest.cpp ingest/shard_merger.cpp ingest/shard_sums.cpp)
target_sources(stepscope_store PRIVATE
  page_content.cpp page_directory.cpp paging.cpp ingest/detail_ingest.cpp ingest/overview_ingest.cpp)
target_link_libraries(stepscope_store PUBLIC stepscope_index)
