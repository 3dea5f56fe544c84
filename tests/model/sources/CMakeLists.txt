stepscope_test(sources_test
  SOURCES file_source_test.cpp live_source_test.cpp
  LIBRARIES stepscope_frame_support stepscope_export)
target_compile_definitions(sources_test PRIVATE
  VERSION_1_CAPTURE="${CMAKE_CURRENT_SOURCE_DIR}/version_1.frames")

add_executable(shuffle_capture shuffle_capture.cpp)
target_link_libraries(shuffle_capture PRIVATE stepscope_frame_support stepscope_export)

stepscope_test(source_faults_test
  SOURCES cut_link_test.cpp damage_test.cpp lying_lengths_test.cpp
  LIBRARIES stepscope_frame_support stepscope_export stepscope_store stepscope_wire flatbuffers::flatbuffers PkgConfig::xxhash)

add_executable(follow_run follow_run.cpp)
target_link_libraries(follow_run PRIVATE stepscope_sources stepscope_store)
