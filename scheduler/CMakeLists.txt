sandfleet_library(scheduler
  SOURCES dispatcher.cpp lease.cpp program_clock.cpp scheduler.cpp tenants.cpp wait_queue.cpp capacity/base_book.cpp
          capacity/capacity_book.cpp capacity/cpu_load.cpp capacity/lease_price.cpp capacity/long_lived_slots.cpp
          capacity/memory_changes.cpp capacity/memory_grants.cpp capacity/site_state.cpp metering/denial_log.cpp
          metering/ledger_queue.cpp metering/meter.cpp
          placement/load_sampler.cpp placement/placement_policy.cpp placement/routing_round.cpp pools/dormancy.cpp
          pools/fleet.cpp pools/pool.cpp pools/pool_registry.cpp pools/pool_status.cpp pools/pool_target.cpp
          pools/snapshot_pools.cpp pools/start_health.cpp pools/starter.cpp pools/sub_pool.cpp pools/sub_pools.cpp
          sites/cluster_site.cpp sites/host_site.cpp sites/cloud/cloud_book.cpp sites/cloud/cloud_site.cpp
          sites/cloud/reaper.cpp
  PUBLIC sandfleet_backends sandfleet_cost_model sandfleet_pool sandfleet_store
  PRIVATE sandfleet_log sandfleet_os spdlog::spdlog)
