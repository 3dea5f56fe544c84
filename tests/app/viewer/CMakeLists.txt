stepscope_qt_test(window_test SOURCES window_test.cpp LIBRARIES stepscope_viewer stepscope_publish stepscope_test_support)
target_compile_definitions(window_test PRIVATE VIEWER_PROGRAM="$<TARGET_FILE:stepscope-viewer>")
add_dependencies(window_test stepscope-viewer)
