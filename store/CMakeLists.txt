sandfleet_library(store
  SOURCES costs.cpp ledger.cpp ledger_writer.cpp migrations.cpp
  PUBLIC sandfleet_core
  PRIVATE SQLiteCpp fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
