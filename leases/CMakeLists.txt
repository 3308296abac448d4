sandfleet_library(leases
  SOURCES command.cpp context.cpp ended_sandboxes.cpp ending.cpp hold.cpp lease_service.cpp long_lease.cpp
          memory_grants.cpp polled_watch.cpp
  PUBLIC sandfleet_json_text sandfleet_scheduler
  PRIVATE fmt::fmt sandfleet_digest sandfleet_log sandfleet_os)
