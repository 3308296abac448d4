sandfleet_library(runs
  SOURCES keyed_runs.cpp output_capture.cpp run_service.cpp
  PUBLIC sandfleet_scheduler
  PRIVATE sandfleet_digest sandfleet_log sandfleet_os)
