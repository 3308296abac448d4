sandfleet_library(sizing_report
  SOURCES comparison.cpp page.cpp
  PUBLIC sandfleet_pool sandfleet_render nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt)
