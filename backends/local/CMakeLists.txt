sandfleet_library(local_backend
  SOURCES base.cpp base_command.cpp cgroup.cpp cgroup_host.cpp cgroup_monitor.cpp cgroup_tree.cpp disk_work_folder.cpp
          folder_tree.cpp host_advice.cpp launch.cpp local_backend.cpp local_driver.cpp
  PUBLIC sandfleet_backends
  PRIVATE sandfleet_channel sandfleet_os spdlog::spdlog)
