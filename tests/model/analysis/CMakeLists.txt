stepscope_test(analysis_test
  SOURCES change_test.cpp device_memory_test.cpp memory_test.cpp report_test.cpp span_queries_test.cpp
  LIBRARIES stepscope_csv stepscope_diff stepscope_findings stepscope_memory stepscope_report stepscope_test_support
    nlohmann_json::nlohmann_json)
