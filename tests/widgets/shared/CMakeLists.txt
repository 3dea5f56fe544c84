stepscope_qt_test(widgets_shared_test
  SOURCES shared_test.cpp
  LIBRARIES stepscope_widgets_shared stepscope_test_support)
