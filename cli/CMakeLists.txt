sandfleet_library(config
  SOURCES config.cpp config_table.cpp config_templates.cpp
  PUBLIC sandfleet_core
  PRIVATE fmt::fmt sandfleet_os tomlplusplus::tomlplusplus)

add_executable(sandfleet
  bench_command.cpp command_line.cpp daemon.cpp daemon_address.cpp daemon_client.cpp data_folder.cpp
  doctor_command.cpp main.cpp private_daemon.cpp run_command.cpp serve_command.cpp status_command.cpp)
target_link_libraries(sandfleet PRIVATE
  sandfleet_api sandfleet_base64 sandfleet_bench sandfleet_config sandfleet_local_backend sandfleet_net sandfleet_os
  sandfleet_scheduler CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS SANDFLEET_VERSION="${PROJECT_VERSION}")
set_target_properties(sandfleet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
