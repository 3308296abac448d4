sandfleet_library(pool SOURCES dispatch.cpp start_backoff.cpp warm_target.cpp PUBLIC sandfleet_core)
