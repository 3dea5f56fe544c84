stepscope_qt_test(timeline_view_test
  SOURCES timeline_view_test.cpp
  LIBRARIES stepscope_timeline_view stepscope_test_support)

stepscope_qt_test(open_spans_test
  SOURCES open_spans_test.cpp
  LIBRARIES stepscope_timeline_view stepscope_test_support)
