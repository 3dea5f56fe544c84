# Shared with the tests of capture/publish and model/sources.
add_library(stepscope_frame_support STATIC random_records.cpp recording.cpp)
target_link_libraries(stepscope_frame_support PUBLIC stepscope_publish stepscope_sources)

stepscope_test(format_test
  SOURCES codec_test.cpp frame_test.cpp step_rule_test.cpp tensor_codec_test.cpp user_files_test.cpp
  LIBRARIES stepscope_frame_support stepscope_wire)

add_executable(codec_bench codec_bench.cpp)
target_link_libraries(codec_bench PRIVATE stepscope_format stepscope_test_support benchmark::benchmark_main)
