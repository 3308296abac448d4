sandfleet_library(scheduler
  SOURCES cluster_site.cpp cpu_load.cpp denial_log.cpp fleet.cpp lease.cpp meter.cpp output_capture.cpp program_clock.cpp router.cpp run.cpp
          scheduler.cpp steering.cpp tenants.cpp wait_queue.cpp cloud/account.cpp cloud/reaper.cpp cloud/rentals.cpp
          base_book.cpp pool_sources.cpp source.cpp
  PUBLIC sandfleet_backends sandfleet_cost_model sandfleet_pool sandfleet_store
  PRIVATE sandfleet_log sandfleet_os spdlog::spdlog)
