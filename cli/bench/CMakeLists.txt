sandfleet_library(bench
  SOURCES connection.cpp load.cpp programs.cpp render.cpp sample.cpp schedule.cpp summary.cpp target.cpp
  PRIVATE sandfleet_async fmt::fmt nlohmann_json::nlohmann_json)
