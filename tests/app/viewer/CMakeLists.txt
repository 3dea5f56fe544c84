stepscope_qt_test(window_test SOURCES window_test.cpp LIBRARIES stepscope_viewer stepscope_publish stepscope_test_support)
target_compile_definitions(window_test PRIVATE VIEWER_PROGRAM="$<TARGET_FILE:stepscope-viewer>")
add_dependencies(window_test stepscope-viewer)

if(STEPSCOPE_TORCH)
  stepscope_qt_test(live_trainer_test SOURCES live_trainer_test.cpp LIBRARIES stepscope_viewer)
  target_compile_definitions(live_trainer_test PRIVATE TRAINER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/paced_trainer.py")
endif()
