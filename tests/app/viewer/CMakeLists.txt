stepscope_qt_test(window_test SOURCES window_test.cpp LIBRARIES stepscope_viewer stepscope_publish stepscope_test_support)
target_compile_definitions(window_test PRIVATE VIEWER_PROGRAM="$<TARGET_FILE:stepscope-viewer>")
add_dependencies(window_test stepscope-viewer)

if(STEPSCOPE_TORCH)
  stepscope_qt_test(live_trainer_test SOURCES live_trainer_test.cpp LIBRARIES stepscope_viewer)
  target_compile_definitions(live_trainer_test PRIVATE TRAINER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/paced_trainer.py")
  stepscope_qt_test(hostile_names_test SOURCES hostile_names_test.cpp LIBRARIES stepscope_viewer)
  target_compile_definitions(hostile_names_test PRIVATE HOSTILE_SCRIPT="${PROJECT_SOURCE_DIR}/tests/e2e/hostile_names.py")
  stepscope_qt_test(live_fetch_test SOURCES live_fetch_test.cpp LIBRARIES stepscope_viewer)
  target_compile_definitions(live_fetch_test PRIVATE FETCHED_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/fetched_trainer.py")

  add_executable(latency_bench latency_bench.cpp)
  target_link_libraries(latency_bench PRIVATE stepscope_viewer Qt6::Test)
  target_compile_definitions(latency_bench PRIVATE WORKLOAD_SCRIPT="${PROJECT_SOURCE_DIR}/tests/bench/workloads/train.py")
endif()

add_executable(large_capture_bench large_capture_bench.cpp)
target_link_libraries(large_capture_bench PRIVATE stepscope_viewer stepscope_large_capture)
