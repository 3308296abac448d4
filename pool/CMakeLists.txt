sandfleet_library(pool
  SOURCES dispatch.cpp memory_plan.cpp pool_shares.cpp route.cpp simulation.cpp start_backoff.cpp tenant_demand.cpp
    zygote_shares.cpp
    sizing/daily_cycle.cpp sizing/forecast.cpp sizing/hints.cpp sizing/miss_price.cpp sizing/period_detector.cpp
    sizing/rank_model.cpp sizing/regression.cpp sizing/sizer.cpp sizing/target.cpp sizing/timetable.cpp
    sizing/traffic.cpp sizing/traffic_state.cpp
  PUBLIC sandfleet_core)
