add_library(stepscope_lineage_view STATIC
  exploration.cpp graph_canvas.cpp graph_layout.cpp lineage_bar.cpp lineage_view.cpp locate.cpp picture.cpp
  picture_builder.cpp picture_painting.cpp picture_saving.cpp graph_cache.cpp)
target_link_libraries(stepscope_lineage_view
  PUBLIC stepscope_lineage stepscope_memory stepscope_tables_view
  PRIVATE stepscope_export PkgConfig::graphviz ${GRAPHVIZ_DOT_LIBRARY} Qt6::Svg)
