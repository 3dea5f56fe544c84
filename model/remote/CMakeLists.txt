# The viewer's end.
add_library(stepscope_link STATIC keys.cpp link.cpp remote_address.cpp ssh_tunnel.cpp tunnel.cpp)
target_link_libraries(stepscope_link PUBLIC stepscope_wire PRIVATE PkgConfig::zmq Threads::Threads)

# The job's end.
add_library(stepscope_gateway STATIC gateway.cpp run_survey.cpp stdio_gateway.cpp stored_stream.cpp tcp_gateway.cpp)
target_link_libraries(stepscope_gateway PUBLIC stepscope_link PRIVATE stepscope_index stepscope_sources PkgConfig::xxhash PkgConfig::zmq)
