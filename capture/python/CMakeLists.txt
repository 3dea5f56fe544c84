# The package is assembled in <build>/python, which `stepscope run` finds beside its own folder.
set(package ${PROJECT_BINARY_DIR}/python/stepscope)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python_add_library(stepscope_native MODULE WITH_SOABI ${sources})
target_link_libraries(stepscope_native PRIVATE stepscope_core ${CMAKE_DL_LIBS})
# Debian's and Ubuntu's pyconfig.h includes another from the folder above, which conda's compiler does not search.
list(GET Python_INCLUDE_DIRS 0 python_headers)
file(GLOB platform_pyconfig ${python_headers}/../*-linux-*/python*/pyconfig.h)
if(platform_pyconfig)
  target_compile_options(stepscope_native PRIVATE -idirafter${python_headers}/..)
endif()
set_target_properties(stepscope_native PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/stepscope
  stepscope/*.py stepscope/*.pyi stepscope/py.typed)
foreach(file IN LISTS python_files)
  configure_file(stepscope/${file} ${package}/${file} COPYONLY)
endforeach()

# Spares a checkout the wait on first use. It is never installed.
if(STEPSCOPE_TORCH)
  set_target_properties(stepscope_torch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  add_dependencies(stepscope_native stepscope_torch)
  configure_file(${TORCH_VERSION_FILE} ${package}/_built_for_torch.py COPYONLY)
endif()
