# Every build compiles them, so that they cannot rot. Only clang has the engine to link.
foreach(name IN ITEMS frames messages traces)
  add_library(${name}_fuzz_target OBJECT ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzz_target PUBLIC stepscope_index stepscope_link stepscope_sources stepscope_store)
  if(STEPSCOPE_FUZZERS)
    add_executable(${name}_fuzzer)
    target_link_libraries(${name}_fuzzer PRIVATE ${name}_fuzz_target)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()

add_executable(write_fuzz_seeds write_seeds.cpp)
target_link_libraries(write_fuzz_seeds PRIVATE stepscope_wire)
