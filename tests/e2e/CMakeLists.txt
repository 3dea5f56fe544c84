add_library(custom_operators MODULE custom_operators.cpp)
target_link_libraries(custom_operators PRIVATE stepscope_libtorch)
target_compile_options(custom_operators PRIVATE -O0)

add_executable(plain_libtorch plain_libtorch.cpp)
target_link_libraries(plain_libtorch PRIVATE Stepscope::capture)
target_compile_options(plain_libtorch PRIVATE -O0)
