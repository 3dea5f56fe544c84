stepscope_qt_test(memory_view_test
  SOURCES memory_view_test.cpp
  LIBRARIES stepscope_memory_view stepscope_modules_view stepscope_test_support)

if(STEPSCOPE_TORCH)
  stepscope_qt_test(memory_growth_test SOURCES memory_growth_test.cpp LIBRARIES stepscope_viewer)
  target_compile_definitions(memory_growth_test PRIVATE
    GROWTH_SCRIPT="${PROJECT_SOURCE_DIR}/tests/e2e/scenarios/memory_growth.py")
endif()
