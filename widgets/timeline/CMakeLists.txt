add_library(stepscope_timeline_view STATIC
  annotations.cpp bands.cpp camera.cpp compilation_marks.cpp lane_painter.cpp launch_arrows.cpp memory_chart.cpp
  memory_track.cpp overlays.cpp open_marks.cpp rows.cpp ruler.cpp scene.cpp stream_coverage.cpp timeline_view.cpp)
target_link_libraries(stepscope_timeline_view PUBLIC stepscope_widgets_shared)
