add_library(stepscope_lineage STATIC
  build.cpp calls.cpp graph.cpp life.cpp lookup.cpp neighbourhood.cpp region.cpp roles.cpp schema.cpp
  versions.cpp)
target_link_libraries(stepscope_lineage PUBLIC stepscope_analysis PRIVATE fmt::fmt)

add_library(stepscope_lineage_answer STATIC answer_json.cpp answer_text.cpp)
target_link_libraries(stepscope_lineage_answer
  PUBLIC stepscope_lineage
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
