add_library(stepscope_publish STATIC
  background_thread.cpp
  definition_log.cpp
  disk_thread.cpp
  frame_log.cpp
  live_log.cpp
  publisher.cpp
  run_directory.cpp
  run_paths.cpp
  segment_indexer.cpp
  segment_writer.cpp
  tensor_log.cpp
  viewer_server.cpp)
target_link_libraries(stepscope_publish PUBLIC stepscope_index stepscope_retention PRIVATE stepscope_wire Threads::Threads)
