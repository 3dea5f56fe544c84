stepscope_test(paging_test
  SOURCES index_test.cpp paging_test.cpp
  LIBRARIES stepscope_large_capture stepscope_frame_support stepscope_report stepscope_chrome stepscope_csv
            stepscope_export)
