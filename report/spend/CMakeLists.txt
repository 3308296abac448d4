sandfleet_library(spend_report
  SOURCES charges.cpp forecast.cpp json.cpp machines.cpp measures.cpp page.cpp query.cpp reconcile.cpp spend.cpp
  PUBLIC sandfleet_cost_model sandfleet_render sandfleet_store nlohmann_json::nlohmann_json
  PRIVATE Boost::headers fmt::fmt sandfleet_plan_report)
