set(CMAKE_AUTOMOC ON)

add_library(stepscope_viewer STATIC
  keys_sheet.cpp loader.cpp look.cpp main_window.cpp main_window_menus.cpp notices.cpp preferences.cpp
  recording_menu.cpp run_facts.cpp run_header.cpp saver.cpp screenshot.cpp start_page.cpp workspace.cpp)
target_link_libraries(stepscope_viewer PUBLIC
  stepscope_autograd_view stepscope_findings_view stepscope_gpu_view stepscope_gradients_view
  stepscope_inspector_view stepscope_lineage_view stepscope_memory_view stepscope_modules_view
  stepscope_operators_view stepscope_optimizers_view stepscope_ranks_view stepscope_steps_view stepscope_tensor_view
  stepscope_timeline_view stepscope_chrome stepscope_csv stepscope_export stepscope_gateway stepscope_sources)
target_compile_definitions(stepscope_viewer PRIVATE STEPSCOPE_VERSION="${PROJECT_VERSION}")

file(GLOB icons CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/resources/icons/*.svg)
qt_add_resources(stepscope_viewer icons PREFIX / BASE ${PROJECT_SOURCE_DIR}/resources FILES ${icons})

add_executable(stepscope-viewer main.cpp)
target_link_libraries(stepscope-viewer PRIVATE stepscope_viewer)
