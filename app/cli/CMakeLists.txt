add_library(stepscope_cli_support STATIC viewer_program.cpp)
add_subdirectory(run)

add_executable(stepscope
  autograd_command.cpp choose_step.cpp console.cpp export_command.cpp lineage_command.cpp load.cpp main.cpp
  report_command.cpp screenshot_command.cpp view_command.cpp)
target_link_libraries(stepscope PRIVATE
  stepscope_cli_support stepscope_csv stepscope_export stepscope_lineage_answer stepscope_report stepscope_run
  stepscope_sources CLI11::CLI11 fmt::fmt)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS STEPSCOPE_VERSION="${PROJECT_VERSION}")
