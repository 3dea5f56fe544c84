add_executable(libtorch_mlp libtorch_mlp.cpp)
target_link_libraries(libtorch_mlp PRIVATE Stepscope::capture)
target_compile_options(libtorch_mlp PRIVATE -O0)  # Compiles in half the time; the work is all in libtorch.
