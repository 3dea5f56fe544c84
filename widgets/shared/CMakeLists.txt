add_library(stepscope_widgets_shared STATIC
  background_job.cpp colour_map.cpp compacted_look.cpp finding_marks.cpp gestures.cpp gpu_look.cpp legend.cpp memory_feed.cpp
  memory_text.cpp painting.cpp recording_commands.cpp
  save_dialog.cpp series.cpp series_line.cpp session.cpp sparkline.cpp
  detail_feed.cpp
  step_axis.cpp step_chart.cpp step_text.cpp text.cpp theme.cpp)
target_link_libraries(stepscope_widgets_shared PUBLIC stepscope_analysis stepscope_gpu stepscope_memory stepscope_store Qt6::Widgets
  PRIVATE stepscope_export)
