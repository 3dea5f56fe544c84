add_library(stepscope_test_support STATIC gradient_run.cpp gpu_script.cpp long_run.cpp synthetic_recorder.cpp synthetic_run.cpp)
target_link_libraries(stepscope_test_support PUBLIC stepscope_store)

add_executable(write_synthetic_capture write_capture.cpp)
target_link_libraries(write_synthetic_capture PRIVATE stepscope_test_support)
add_subdirectory(cupti_double)

add_library(stepscope_made_copy STATIC made_copy.cpp)
target_link_libraries(stepscope_made_copy PUBLIC stepscope_store)

add_library(system_faults SHARED system_faults.cpp)
set_target_properties(system_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
# It is preloaded into programs with no sanitizer. Inlining keeps its std::atomic from replacing theirs.
target_compile_options(system_faults PRIVATE -fno-sanitize=all -O2)
target_link_libraries(system_faults PRIVATE ${CMAKE_DL_LIBS})
add_library(stepscope_simulated_job STATIC simulated_job.cpp)
target_link_libraries(stepscope_simulated_job PUBLIC stepscope_store)

add_library(stepscope_large_capture STATIC large_capture.cpp)
target_link_libraries(stepscope_large_capture PUBLIC stepscope_publish stepscope_test_support)
