sandfleet_library(scheduler
  SOURCES base_book.cpp cpu_load.cpp denial_log.cpp fleet.cpp lease.cpp meter.cpp pool_target.cpp program_clock.cpp
          router.cpp scheduler.cpp sub_pool.cpp sub_pools.cpp tenants.cpp wait_queue.cpp sites/cluster_site.cpp
          sites/cloud/cloud_book.cpp sites/cloud/cloud_site.cpp sites/cloud/reaper.cpp
  PUBLIC sandfleet_backends sandfleet_cost_model sandfleet_pool sandfleet_store
  PRIVATE sandfleet_log sandfleet_os spdlog::spdlog)
