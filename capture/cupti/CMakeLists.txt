# Only CUPTI's headers are needed. The library is never linked: a second copy beside torch's would not work.
# NVIDIA's three wheels come first. Torch's own environment may have two of them, of another version.
find_path(NVIDIA_WHEELS cuda_nvcc/include/crt/host_defines.h PATH_SUFFIXES nvidia NO_CACHE)
if(EXISTS ${NVIDIA_WHEELS}/cuda_cupti/include AND EXISTS ${NVIDIA_WHEELS}/cuda_runtime/include)
  set(CUPTI_INCLUDE_DIR ${NVIDIA_WHEELS}/cuda_cupti/include CACHE PATH "" FORCE)
  set(CUDA_HEADER_DIR ${NVIDIA_WHEELS}/cuda_runtime/include CACHE PATH "" FORCE)
  set(CUDA_CRT_HEADER_DIR ${NVIDIA_WHEELS}/cuda_nvcc/include CACHE PATH "" FORCE)
endif()
find_path(CUPTI_INCLUDE_DIR cupti_activity.h REQUIRED
  PATHS /usr/local/cuda
  PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include include extras/CUPTI/include)
find_path(CUDA_HEADER_DIR cuda.h REQUIRED HINTS ${CUPTI_INCLUDE_DIR} PATHS /usr/local/cuda/include)
find_path(CUDA_CRT_HEADER_DIR crt/host_defines.h REQUIRED HINTS ${CUDA_HEADER_DIR})
add_library(stepscope_cupti_headers INTERFACE)
target_include_directories(stepscope_cupti_headers SYSTEM INTERFACE
  ${CUPTI_INCLUDE_DIR} ${CUDA_HEADER_DIR} ${CUDA_CRT_HEADER_DIR})

add_library(stepscope_cupti STATIC buffer_pool.cpp decoder.cpp library.cpp session.cpp subscription.cpp)
target_link_libraries(stepscope_cupti
  PUBLIC stepscope_format PRIVATE stepscope_cupti_headers Threads::Threads ${CMAKE_DL_LIBS})
