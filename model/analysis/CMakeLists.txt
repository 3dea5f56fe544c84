add_library(stepscope_analysis STATIC span_queries.cpp units.cpp)
target_link_libraries(stepscope_analysis PUBLIC stepscope_store PRIVATE fmt::fmt)
