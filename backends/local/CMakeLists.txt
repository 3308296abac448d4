sandfleet_library(local_backend
  SOURCES base.cpp base_command.cpp cgroup.cpp cgroup_host.cpp cgroup_monitor.cpp cgroup_tree.cpp disk_home.cpp
          homes.cpp host_advice.cpp launch.cpp local_backend.cpp local_enclosure.cpp
  PUBLIC sandfleet_backends
  PRIVATE sandfleet_channel sandfleet_os spdlog::spdlog)
