# Part of the shim when torch is a CUDA build. It needs the CUDA runtime's headers, but no CUDA compiler.
cmake_path(GET TORCH_C10_LIBRARY PARENT_PATH torch_libraries)
find_library(TORCH_C10_CUDA_LIBRARY c10_cuda PATHS ${torch_libraries} NO_DEFAULT_PATH)

if(TORCH_C10_CUDA_LIBRARY)
  set(cuda_line ${CUDA_VERSION})  # From torch's own CMake package, for a libtorch without Python.
  if(EXISTS ${TORCH_VERSION_FILE})
    file(STRINGS ${TORCH_VERSION_FILE} cuda_line REGEX "^cuda")
  endif()
  string(REGEX MATCH "[0-9]+" cuda_major "${cuda_line}")
  # Where pip puts the runtime of CUDA 13 and of 12, then conda's places, then the system's.
  set(cuda_roots ${torch_libraries}/../../nvidia/cu${cuda_major} ${torch_libraries}/../../nvidia/cuda_runtime
    ${torch_libraries}/../targets/x86_64-linux ${torch_libraries}/../targets/sbsa-linux
    ${torch_libraries}/../../../../../targets/x86_64-linux ${CUDA_TOOLKIT_ROOT_DIR} /usr/local/cuda)
  find_file(TORCH_CUDART_LIBRARY libcudart.so.${cuda_major} PATHS ${cuda_roots} PATH_SUFFIXES lib lib64
    NO_DEFAULT_PATH REQUIRED)
  cmake_path(GET TORCH_CUDART_LIBRARY PARENT_PATH cudart_libraries)
  find_path(TORCH_CUDART_INCLUDE_DIR cuda_runtime_api.h PATHS ${cudart_libraries}/../include ${CUDA_HEADER_DIR}
    NO_DEFAULT_PATH REQUIRED)
  # Torch's wheel does not install this part, but Triton's does.
  find_path(TORCH_CUDA_CRT_INCLUDE_DIR crt/host_defines.h NO_DEFAULT_PATH REQUIRED
    PATHS ${TORCH_CUDART_INCLUDE_DIR} ${torch_libraries}/../../triton/backends/nvidia/include ${CUDA_CRT_HEADER_DIR})

  add_library(stepscope_torch_cuda OBJECT cuda.cpp)
  target_include_directories(stepscope_torch_cuda SYSTEM PRIVATE ${TORCH_CUDART_INCLUDE_DIR} ${TORCH_CUDA_CRT_INCLUDE_DIR})
  target_compile_definitions(stepscope_torch_cuda PRIVATE STEPSCOPE_CUDA_MAJOR=${cuda_major})
  target_link_libraries(stepscope_torch_cuda PRIVATE stepscope_libtorch)
  target_link_libraries(stepscope_torch
    PUBLIC ${TORCH_C10_CUDA_LIBRARY} ${TORCH_CUDART_LIBRARY} PRIVATE stepscope_torch_cuda ${CMAKE_DL_LIBS})
  target_compile_definitions(stepscope_torch PRIVATE STEPSCOPE_TORCH_CUDA)
elseif(STEPSCOPE_TESTS AND EXISTS ${TORCH_INCLUDE_DIR}/c10/cuda/CUDACachingAllocator.h)
  # A CPU build has the headers but not the library, which is enough to compile and lint it.
  add_library(stepscope_torch_cuda OBJECT cuda.cpp)
  target_compile_definitions(stepscope_torch_cuda PRIVATE C10_CUDA_NO_CMAKE_CONFIGURE_FILE STEPSCOPE_CUDA_MAJOR=12)
  target_link_libraries(stepscope_torch_cuda PRIVATE stepscope_libtorch stepscope_cupti_headers)
endif()
