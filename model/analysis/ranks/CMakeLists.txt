add_library(stepscope_ranks STATIC
  activity.cpp call_text.cpp job_index.cpp matching.cpp rank_totals.cpp ranks_json.cpp ranks_text.cpp replicas.cpp
  waiting.cpp)
target_link_libraries(stepscope_ranks
  PUBLIC stepscope_analysis PRIVATE stepscope_gpu fmt::fmt nlohmann_json::nlohmann_json)
