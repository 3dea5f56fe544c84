add_subdirectory(trace)

add_library(stepscope_sources STATIC
  capture_files.cpp
  frame_adapter.cpp
  frame_adapter_retention.cpp
  joined_nodes.cpp
  live_run.cpp
  peer.cpp
  source.cpp)
target_link_libraries(stepscope_sources PUBLIC stepscope_format PRIVATE stepscope_link stepscope_trace stepscope_wire)
