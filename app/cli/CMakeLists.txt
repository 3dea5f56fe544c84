add_library(stepscope_cli_support STATIC installation.cpp run/process.cpp viewer_program.cpp)
add_subdirectory(run)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "(installation|viewer_program).cpp$")
add_executable(stepscope ${sources})
target_link_libraries(stepscope PRIVATE
  stepscope_chrome stepscope_cli_support stepscope_csv stepscope_diff stepscope_export stepscope_findings
  stepscope_gateway stepscope_lineage_answer stepscope_npy stepscope_report stepscope_run
  stepscope_sources CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS STEPSCOPE_VERSION="${PROJECT_VERSION}")
