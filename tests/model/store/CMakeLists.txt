stepscope_test(store_test
  SOURCES lane_test.cpp steps_test.cpp store_test.cpp tensor_shelf_test.cpp
  LIBRARIES stepscope_test_support Threads::Threads)

stepscope_test(distributed_test SOURCES distributed_test.cpp LIBRARIES stepscope_store)

add_executable(store_bench store_bench.cpp)
target_link_libraries(store_bench PRIVATE stepscope_store benchmark::benchmark_main)

stepscope_test(compaction_test SOURCES compaction_test.cpp LIBRARIES stepscope_test_support)
