add_subdirectory(trace)

add_library(stepscope_sources STATIC
  capture_files.cpp
  detail_origins.cpp
  frame_adapter.cpp
  frame_adapter_retention.cpp
  indexed_segments.cpp
  joined_nodes.cpp
  live_run.cpp
  peer.cpp
  source.cpp)
target_link_libraries(stepscope_sources PUBLIC stepscope_index PRIVATE stepscope_link stepscope_trace stepscope_wire)
