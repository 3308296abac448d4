sandfleet_library(cost_model
  SOURCES capacity.cpp catalogue.cpp host_price.cpp outlook.cpp plan_terms.cpp queueing.cpp replay.cpp workload.cpp
  PUBLIC sandfleet_calendar sandfleet_core
  PRIVATE Boost::headers)
