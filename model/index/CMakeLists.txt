add_library(stepscope_index STATIC index_codec.cpp page.cpp segment_index.cpp)
target_link_libraries(stepscope_index PUBLIC stepscope_format)
