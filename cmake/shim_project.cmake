# The top of the installed shim's sources. Its settings stay out of the project that includes it.
cmake_policy(VERSION 3.20...3.25)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-O2)  # It runs in every operator, so also in a debug build.
include_directories(.)

add_library(stepscope_core SHARED IMPORTED GLOBAL)
set_target_properties(stepscope_core PROPERTIES IMPORTED_LOCATION ${Stepscope_PREFIX}/lib/libstepscope_core.so)
add_subdirectory(capture/torch)
add_subdirectory(capture/torch_cuda)
target_compile_features(stepscope_torch PUBLIC cxx_std_20)
