sandfleet_library(plan_report
  SOURCES advice.cpp answer.cpp assumptions.cpp charts.cpp cheaper_cloud.cpp json.cpp page.cpp sentences.cpp tables.cpp
  PUBLIC sandfleet_cost_model sandfleet_render nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt)
