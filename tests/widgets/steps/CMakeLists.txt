stepscope_qt_test(step_strip_test
  SOURCES step_strip_test.cpp
  LIBRARIES stepscope_steps_view stepscope_test_support)
