stepscope_test(cupti_test SOURCES attribution_test.cpp device_memory_test.cpp gpu_test.cpp lifetime_test.cpp loss_test.cpp
  records_test.cpp
  LIBRARIES stepscope_recorder stepscope_cupti_headers ${CMAKE_DL_LIBS})
add_dependencies(cupti_test cupti_double cupti_double_old)
find_library(REAL_CUPTI_LIBRARY NAMES cupti libcupti.so.12
  HINTS ${CUPTI_INCLUDE_DIR}/../lib ${CUPTI_INCLUDE_DIR}/../lib64 REQUIRED)
target_compile_definitions(cupti_test PRIVATE REAL_CUPTI="${REAL_CUPTI_LIBRARY}"
  CUPTI_DOUBLE="$<TARGET_FILE:cupti_double>" OLD_CUPTI_DOUBLE="$<TARGET_FILE:cupti_double_old>")
