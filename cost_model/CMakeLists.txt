sandfleet_library(cost_model
  SOURCES arrival_pattern.cpp budget.cpp capacity.cpp catalogue.cpp evaluation.cpp host_price.cpp placer.cpp
          plan_terms.cpp queueing.cpp replay.cpp traced_workload.cpp workload.cpp
  PUBLIC sandfleet_calendar sandfleet_core
  PRIVATE sandfleet_pool)
