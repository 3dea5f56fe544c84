set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
foreach(schema IN ITEMS definitions summary tensor retention messages)
  add_custom_command(
    OUTPUT ${generated}/${schema}_generated.h
    COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.fbs
    DEPENDS ${schema}.fbs)
endforeach()

add_library(stepscope_format STATIC
  capture_layout.cpp
  definitions_codec.cpp
  detail_codec.cpp
  digest.cpp
  frame.cpp
  frame_file.cpp
  frame_scanner.cpp
  names.cpp
  operator_traits.cpp
  pack_repair.cpp
  retention_codec.cpp
  sequence_set.cpp
  size_limit.cpp
  step_rule.cpp
  stream_encoder.cpp
  stream_files.cpp
  summary_codec.cpp
  summary_files.cpp
  tensor_codec.cpp
  ${generated}/definitions_generated.h
  ${generated}/retention_generated.h
  ${generated}/summary_generated.h
  ${generated}/tensor_generated.h)
target_include_directories(stepscope_format SYSTEM PRIVATE ${generated})
target_link_libraries(stepscope_format PRIVATE flatbuffers::flatbuffers PkgConfig::zstd PkgConfig::xxhash)

# What the two ends of a socket share.
add_library(stepscope_wire STATIC address.cpp messages.cpp socket.cpp user_files.cpp ${generated}/messages_generated.h)
target_include_directories(stepscope_wire SYSTEM PRIVATE ${generated})
target_link_libraries(stepscope_wire PUBLIC stepscope_format PRIVATE flatbuffers::flatbuffers PkgConfig::zmq)
