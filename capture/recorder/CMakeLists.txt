add_library(stepscope_recorder STATIC
  definition_table.cpp detail_budget.cpp drain.cpp event_buffer.cpp event_log.cpp parameter_registry.cpp journal.cpp
  span_builder.cpp step_tracker.cpp storage_table.cpp tensor_table.cpp tensor_values.cpp update_detector.cpp
  warning.cpp)
target_link_libraries(stepscope_recorder PUBLIC stepscope_format PRIVATE stepscope_stats hwy::hwy)

# Never unloaded: torch keeps calling into it, for instance to free tensors.
add_library(stepscope_core SHARED
  abi_lifetime.cpp abi_operators.cpp abi_steps.cpp current.cpp destination.cpp recorder.cpp)
target_link_libraries(stepscope_core PRIVATE stepscope_recorder stepscope_publish Threads::Threads)
target_link_options(stepscope_core PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:--no-undefined)
