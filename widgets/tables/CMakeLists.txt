add_library(stepscope_tables_view STATIC
  absence.cpp bindings.cpp cells.cpp keyed_tree_model.cpp refresher.cpp row_view.cpp scope.cpp
  tabbed_tables.cpp table.cpp table_export.cpp table_panel.cpp)
target_link_libraries(stepscope_tables_view PUBLIC stepscope_widgets_shared PRIVATE stepscope_csv)
