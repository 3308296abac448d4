sandfleet_library(store
  SOURCES adjustment.cpp api_keys.cpp audit.cpp backup.cpp demand.cpp detail.cpp histogram.cpp ledger.cpp
          ledger_writer.cpp migrations.cpp recovery.cpp retention.cpp rollup.cpp rollup_table.cpp run_keys.cpp runs.cpp
          snapshot.cpp usage.cpp usage_query.cpp
  PUBLIC sandfleet_calendar
  PRIVATE sandfleet_digest sandfleet_os SQLiteCpp nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
