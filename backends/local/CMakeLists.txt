sandfleet_library(local_backend
  SOURCES local_backend.cpp local_driver.cpp local_volumes.cpp snapshot_bases.cpp start_worker.cpp worker_base.cpp
          worker_connection.cpp worker_images.cpp worker_link.cpp worker_monitor.cpp
  PUBLIC sandfleet_backends sandfleet_worker_protocol
  PRIVATE sandfleet_channel sandfleet_machine sandfleet_os spdlog::spdlog)
