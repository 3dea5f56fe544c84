stepscope_test(analysis_test
  SOURCES report_test.cpp span_queries_test.cpp
  LIBRARIES stepscope_csv stepscope_report stepscope_test_support nlohmann_json::nlohmann_json)
