add_library(stepscope_analysis STATIC
  compilations.cpp distributed_facts.cpp inventory.cpp lane_merge.cpp open_items.cpp printable.cpp recording_facts.cpp
  shape_texts.cpp span_queries.cpp text_table.cpp trace_limits.cpp units.cpp)
target_link_libraries(stepscope_analysis PUBLIC stepscope_store PRIVATE fmt::fmt)

file(GLOB analyses CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(analysis IN LISTS analyses)
  cmake_path(GET analysis PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

add_library(stepscope_report STATIC
  compacted_json.cpp distributed_json.cpp findings_json.cpp gradients_json.cpp memory_json.cpp recording_json.cpp
  report_findings.cpp report_json.cpp report_open.cpp report_text.cpp)
target_link_libraries(stepscope_report
  PUBLIC stepscope_analysis
  PRIVATE stepscope_findings stepscope_gpu stepscope_memory stepscope_ranks fmt::fmt nlohmann_json::nlohmann_json)

add_library(stepscope_csv STATIC ../export/csv.cpp)
target_link_libraries(stepscope_csv PUBLIC stepscope_analysis stepscope_export)
