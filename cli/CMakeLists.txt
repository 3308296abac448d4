add_subdirectory(bench)
add_subdirectory(csv)

sandfleet_library(output
  SOURCES flags/flag_numbers.cpp flags/trace_flags.cpp output.cpp progress.cpp
  PUBLIC sandfleet_csv sandfleet_render
  PRIVATE fmt::fmt sandfleet_os)

add_executable(sandfleet
  main.cpp ledgers.cpp flags/command_line.cpp client/client_daemon.cpp client/daemon_client.cpp
  client/private_daemon.cpp client/private_sandbox.cpp client/temporary_folder.cpp
  commands/adjust.cpp commands/backup.cpp commands/bench.cpp commands/full_backup.cpp commands/keys.cpp
  commands/mcp.cpp commands/new_ledger.cpp commands/pod_init.cpp commands/report.cpp commands/run.cpp
  commands/sandbox.cpp commands/serve.cpp commands/shell.cpp commands/simulate.cpp commands/status.cpp
  commands/doctor/backend.cpp commands/doctor/checks.cpp commands/doctor/doctor.cpp commands/plan/plan.cpp
  commands/plan/sizes.cpp commands/plan/term_flags.cpp commands/plan/work_flags.cpp
  commands/template/built_templates.cpp commands/template/definition.cpp commands/template/folder_build.cpp
  commands/template/image_build.cpp commands/template/installer.cpp commands/template/own_scope.cpp
  commands/template/pinned_folder.cpp
  commands/template/registry_access.cpp commands/template/template.cpp commands/image_job.cpp commands/worker.cpp)
target_link_libraries(sandfleet PRIVATE
  sandfleet_async_http sandfleet_base64 sandfleet_bench sandfleet_daemon sandfleet_image_making
  sandfleet_kubernetes_backend sandfleet_log sandfleet_machine
  sandfleet_output sandfleet_plan_report sandfleet_sizing_report sandfleet_spend_report sandfleet_worker
  CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog tomlplusplus::tomlplusplus)
set_source_files_properties(flags/command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS SANDFLEET_VERSION="${PROJECT_VERSION}")
set_target_properties(sandfleet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
