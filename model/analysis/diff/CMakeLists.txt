add_library(stepscope_diff STATIC change.cpp diff_json.cpp diff_text.cpp gradient_diff.cpp run_diff.cpp)
target_link_libraries(stepscope_diff
  PUBLIC stepscope_analysis PRIVATE stepscope_gpu stepscope_memory fmt::fmt nlohmann_json::nlohmann_json)
