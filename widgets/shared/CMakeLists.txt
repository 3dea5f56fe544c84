add_library(stepscope_widgets_shared STATIC
  background_job.cpp painting.cpp series.cpp session.cpp sparkline.cpp text.cpp theme.cpp)
target_link_libraries(stepscope_widgets_shared PUBLIC stepscope_analysis stepscope_store Qt6::Widgets)
