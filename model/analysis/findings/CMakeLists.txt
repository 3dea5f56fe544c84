file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(stepscope_findings STATIC ${sources})
target_link_libraries(stepscope_findings
  PUBLIC stepscope_analysis
  PRIVATE stepscope_gpu stepscope_lineage stepscope_memory stepscope_ranks fmt::fmt nlohmann_json::nlohmann_json)
