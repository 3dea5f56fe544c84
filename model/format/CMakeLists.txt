add_library(stepscope_format STATIC names.cpp step_rule.cpp)
