stepscope_qt_test(timeline_view_test
  SOURCES timeline_view_test.cpp
  LIBRARIES stepscope_timeline_view stepscope_test_support)

stepscope_qt_test(open_spans_test
  SOURCES open_spans_test.cpp
  LIBRARIES stepscope_timeline_view stepscope_test_support)

stepscope_qt_test(paged_timeline_test
  SOURCES paged_timeline_test.cpp
  LIBRARIES stepscope_timeline_view stepscope_large_capture stepscope_sources)
