add_library(stepscope_stats STATIC tensor_statistics.cpp)
target_link_libraries(stepscope_stats PUBLIC hwy::hwy)
