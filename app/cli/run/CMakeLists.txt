add_library(stepscope_run STATIC
  closing_lines.cpp group_witness.cpp network_service.cpp run_command.cpp run_options.cpp signal_relay.cpp viewer_process.cpp)
target_link_libraries(stepscope_run PRIVATE stepscope_cli_support stepscope_gateway stepscope_publish)
