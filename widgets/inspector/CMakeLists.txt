add_library(stepscope_inspector_view STATIC
  describe_collective.cpp describe_open.cpp
  describe_launch.cpp describe_model.cpp describe_span.cpp describe_tensor.cpp inspector.cpp sheet.cpp)
target_link_libraries(stepscope_inspector_view
  PUBLIC stepscope_lineage_view stepscope_modules_view stepscope_ranks stepscope_tensor_analysis)
