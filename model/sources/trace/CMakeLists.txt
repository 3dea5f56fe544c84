add_library(stepscope_trace STATIC
  allocations.cpp
  collectives.cpp
  collector.cpp
  description.cpp
  device_spans.cpp
  event.cpp
  file_bytes.cpp
  forward_links.cpp
  host_thread.cpp
  import.cpp
  json_cursor.cpp
  json_mender.cpp
  json_text.cpp
  linker.cpp
  modules.cpp
  names.cpp
  outbox.cpp
  phases.cpp
  repairs.cpp
  shapes.cpp
  span_arguments.cpp
  text_stream.cpp
  trace_parser.cpp
  vocabulary.cpp)
target_link_libraries(stepscope_trace PUBLIC stepscope_format
  PRIVATE hwy::hwy simdjson::simdjson ZLIB::ZLIB PkgConfig::xxhash Threads::Threads)
