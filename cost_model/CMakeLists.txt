sandfleet_library(cost_model SOURCES host_price.cpp PUBLIC sandfleet_core)
