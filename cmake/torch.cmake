# The target stepscope_libtorch: the torch that find_package(Torch) has found, or else Python's. We do not look
# for that package ourselves: with a CUDA build it demands a CUDA toolkit, which the shim does not need.
set(torch_package ${TORCH_INSTALL_PREFIX})
if(NOT torch_package)
  find_package(Python QUIET COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE torch_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT torch_package)
  message(FATAL_ERROR "Stepscope found no torch. Call find_package(Torch) first, or pass -DPython_EXECUTABLE "
    "with a Python that has it. For the viewer alone, pass -DSTEPSCOPE_CAPTURE=OFF.")
endif()
# In the package for pip, and in its prefix for conda. Nowhere else, where another torch may lie.
cmake_path(SET torch_prefix NORMALIZE ${torch_package}/../../../..)
set(torch_places PATHS ${torch_package} ${torch_prefix} PATH_SUFFIXES include lib NO_DEFAULT_PATH REQUIRED)
find_path(TORCH_INCLUDE_DIR ATen/record_function.h ${torch_places})
find_library(TORCH_CPU_LIBRARY torch_cpu ${torch_places})
find_library(TORCH_C10_LIBRARY c10 ${torch_places})
set(TORCH_VERSION_FILE ${torch_package}/version.py CACHE INTERNAL "")

add_library(stepscope_torch_files INTERFACE)
target_include_directories(stepscope_torch_files SYSTEM INTERFACE
  ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_link_libraries(stepscope_torch_files INTERFACE ${TORCH_CPU_LIBRARY} ${TORCH_C10_LIBRARY})

add_library(stepscope_libtorch INTERFACE)
target_link_libraries(stepscope_libtorch INTERFACE stepscope_torch_files)
# RecordFunction has a member that depends on NDEBUG, and torch is built with it. The user's code keeps its
# assertions.
target_compile_definitions(stepscope_libtorch INTERFACE NDEBUG)
