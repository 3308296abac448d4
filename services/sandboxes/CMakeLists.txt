sandfleet_library(sandboxes
  SOURCES command.cpp context.cpp ended_sandboxes.cpp ending.cpp hold.cpp long_lived_sandbox.cpp memory_grants.cpp
          polled_watch.cpp sandbox_service.cpp
  PUBLIC sandfleet_json_text sandfleet_runs sandfleet_scheduler
  PRIVATE fmt::fmt sandfleet_digest sandfleet_log sandfleet_os)
