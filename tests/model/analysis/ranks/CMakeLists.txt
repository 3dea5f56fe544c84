stepscope_test(rank_analysis_test
  SOURCES rank_rules_test.cpp waiting_test.cpp
  LIBRARIES stepscope_findings stepscope_ranks stepscope_simulated_job nlohmann_json::nlohmann_json)
