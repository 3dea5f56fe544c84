add_library(stepscope_memory_view STATIC
  alive_rows.cpp block_cells.cpp category_totals.cpp growth_rows.cpp live_trend.cpp memory_focus.cpp
  memory_view.cpp step_memory_chart.cpp)
target_link_libraries(stepscope_memory_view PUBLIC stepscope_tables_view stepscope_timeline_view)
