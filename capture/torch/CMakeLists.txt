# An installed Stepscope has a copy of this folder, which find_package(Stepscope) builds for the user's torch.
cmake_path(SET source_root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(${source_root}/cmake/torch.cmake)

# Never unloaded: torch keeps its callbacks and its allocator.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(stepscope_torch SHARED ${sources})
target_link_libraries(stepscope_torch PUBLIC stepscope_core stepscope_torch_files PRIVATE stepscope_libtorch)
target_link_options(stepscope_torch PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
target_include_directories(stepscope_torch INTERFACE include ${source_root})
add_library(Stepscope::capture ALIAS stepscope_torch)
