add_library(stepscope_lineage STATIC
  build.cpp calls.cpp graph.cpp life.cpp lookup.cpp neighbourhood.cpp region.cpp roles.cpp schema.cpp
  versions.cpp)
target_link_libraries(stepscope_lineage PUBLIC stepscope_analysis PRIVATE fmt::fmt)
