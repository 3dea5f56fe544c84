add_library(custom_operators MODULE custom_operators.cpp)
target_link_libraries(custom_operators PRIVATE stepscope_libtorch)
target_compile_options(custom_operators PRIVATE -O0)

add_executable(plain_libtorch plain_libtorch.cpp)
target_link_libraries(plain_libtorch PRIVATE Stepscope::capture)
target_compile_options(plain_libtorch PRIVATE -O0)

add_library(device_double MODULE device_double.cpp)
target_link_libraries(device_double PRIVATE Stepscope::capture)
target_compile_options(device_double PRIVATE -O0)

add_executable(print_values print_values.cpp)
target_link_libraries(print_values PRIVATE stepscope_sources stepscope_store nlohmann_json::nlohmann_json)
target_compile_options(print_values PRIVATE -O0)

add_executable(many_recordings many_recordings.cpp)
target_link_libraries(many_recordings PRIVATE Stepscope::capture)
target_compile_options(many_recordings PRIVATE -O0)
