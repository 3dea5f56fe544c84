set(CMAKE_AUTOMOC ON)

# One library a folder: stepscope_widgets_shared, and stepscope_<folder>_view for each view.
file(GLOB folder_lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder_list IN LISTS folder_lists)
  cmake_path(GET folder_list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
