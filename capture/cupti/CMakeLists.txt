# Only CUPTI's headers are needed. The library is never linked: a second copy beside torch's would not work.
# The first suffix is that of NVIDIA's wheels, whose site-packages is then on CMAKE_PREFIX_PATH.
find_path(CUPTI_INCLUDE_DIR cupti_activity.h REQUIRED
  PATHS /usr/local/cuda
  PATH_SUFFIXES nvidia/cuda_cupti/include targets/x86_64-linux/include targets/sbsa-linux/include include
    extras/CUPTI/include)
find_path(CUDA_HEADER_DIR cuda.h REQUIRED
  HINTS ${CUPTI_INCLUDE_DIR}/../../cuda_runtime/include ${CUPTI_INCLUDE_DIR} PATHS /usr/local/cuda/include)
find_path(CUDA_CRT_HEADER_DIR crt/host_defines.h REQUIRED
  HINTS ${CUPTI_INCLUDE_DIR}/../../cuda_nvcc/include ${CUDA_HEADER_DIR})
add_library(stepscope_cupti_headers INTERFACE)
target_include_directories(stepscope_cupti_headers SYSTEM INTERFACE
  ${CUPTI_INCLUDE_DIR} ${CUDA_HEADER_DIR} ${CUDA_CRT_HEADER_DIR})

add_library(stepscope_cupti STATIC buffer_pool.cpp decoder.cpp library.cpp session.cpp subscription.cpp)
target_link_libraries(stepscope_cupti
  PUBLIC stepscope_format PRIVATE stepscope_cupti_headers Threads::Threads ${CMAKE_DL_LIBS})
