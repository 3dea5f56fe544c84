if(STEPSCOPE_TORCH)
  stepscope_qt_test(lineage_view_test
    SOURCES lineage_view_test.cpp
    LIBRARIES stepscope_inspector_view stepscope_lineage_view stepscope_sources stepscope_test_support)
  target_compile_definitions(lineage_view_test PRIVATE TRAINER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/small_net.py")
endif()

add_executable(lineage_view_bench lineage_view_bench.cpp)
target_link_libraries(lineage_view_bench PRIVATE stepscope_lineage_view stepscope_sources stepscope_test_support)
