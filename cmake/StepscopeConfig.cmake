# find_package(Stepscope) gives Stepscope::capture, which is compiled with your program, against your torch.
if(TARGET Stepscope::capture)
  return()
endif()
get_filename_component(Stepscope_PREFIX ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)
add_subdirectory(${Stepscope_PREFIX}/share/stepscope/shim ${CMAKE_BINARY_DIR}/stepscope-shim EXCLUDE_FROM_ALL)
