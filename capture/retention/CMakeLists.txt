add_library(stepscope_retention STATIC
  allowance.cpp
  compaction.cpp
  detail_eviction.cpp
  folder_keeper.cpp
  trimming.cpp
  whole_file.cpp)
target_link_libraries(stepscope_retention PUBLIC stepscope_format PRIVATE stepscope_store Threads::Threads)
