sandfleet_library(config
  SOURCES config.cpp config_backends.cpp config_kubernetes.cpp config_placement.cpp config_prices.cpp config_table.cpp
          config_templates.cpp config_tenants.cpp config_tools.cpp mount_check.cpp
  PUBLIC sandfleet_core sandfleet_cost_model
  PRIVATE Boost::headers fmt::fmt sandfleet_os sandfleet_tool_rules tomlplusplus::tomlplusplus)

sandfleet_library(output
  SOURCES flag_numbers.cpp output.cpp progress.cpp trace_flags.cpp
  PUBLIC sandfleet_csv sandfleet_render
  PRIVATE fmt::fmt sandfleet_os)

sandfleet_library(data_folder SOURCES data_folder.cpp PUBLIC sandfleet_os PRIVATE fmt::fmt sandfleet_store)

add_executable(sandfleet
  adjust_command.cpp backup_command.cpp bench_command.cpp client_daemon.cpp command_line.cpp daemon.cpp
  daemon_address.cpp daemon_client.cpp daemon_settings.cpp doctor_backend.cpp doctor_checks.cpp doctor_command.cpp
  experience_files.cpp installer.cpp keys_command.cpp ledgers.cpp main.cpp mcp_command.cpp new_ledger_command.cpp
  plan_command.cpp plan_sizes.cpp plan_term_flags.cpp plan_work_flags.cpp pod_init_command.cpp private_daemon.cpp
  report_command.cpp run_command.cpp serve_command.cpp shell_command.cpp simulate_command.cpp site_set.cpp
  status_command.cpp template_command.cpp)
target_link_libraries(sandfleet PRIVATE
  sandfleet_api sandfleet_base64 sandfleet_bench sandfleet_cloud_backends sandfleet_config sandfleet_data_folder
  sandfleet_docker_backend sandfleet_kubernetes_backend sandfleet_leases sandfleet_local_backend sandfleet_log
  sandfleet_net sandfleet_os sandfleet_output sandfleet_plan_report sandfleet_scheduler sandfleet_sizing_report
  sandfleet_spend_report sandfleet_tools
  CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog tomlplusplus::tomlplusplus)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS SANDFLEET_VERSION="${PROJECT_VERSION}")
set_target_properties(sandfleet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
