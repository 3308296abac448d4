sandfleet_library(config
  SOURCES config/backends.cpp config/config.cpp config/kubernetes.cpp config/mount_check.cpp config/placement.cpp
          config/prices.cpp config/table.cpp config/templates.cpp config/tenants.cpp config/tools.cpp
  PUBLIC sandfleet_core sandfleet_cost_model
  PRIVATE Boost::headers fmt::fmt sandfleet_os sandfleet_tool_rules tomlplusplus::tomlplusplus)

# Apart from the daemon's other sources, so that the simulation can link it.
sandfleet_library(survivors
  SOURCES survivors.cpp
  PUBLIC sandfleet_sandboxes sandfleet_store sandfleet_worker_protocol
  PRIVATE fmt::fmt)

sandfleet_library(daemon
  SOURCES address.cpp daemon.cpp data_folder.cpp images_in_use.cpp learned_traffic_files.cpp settings.cpp
          site_set.cpp template_secrets.cpp
  PUBLIC sandfleet_async sandfleet_config sandfleet_os sandfleet_store
  PRIVATE sandfleet_api sandfleet_cloud_backends sandfleet_docker_backend sandfleet_kubernetes_backend
          sandfleet_local_backend sandfleet_async_http sandfleet_scheduler sandfleet_survivors sandfleet_tools
          sandfleet_base64 sandfleet_builds sandfleet_egress_proxy nlohmann_json::nlohmann_json spdlog::spdlog)
