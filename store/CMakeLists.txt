sandfleet_library(store
  SOURCES account_names.cpp adjustment.cpp api_keys.cpp audit.cpp backup.cpp demand.cpp detail.cpp histogram.cpp
          ledger.cpp ledger_file.cpp ledger_writer.cpp log_syncer.cpp migrations.cpp recovery.cpp retention.cpp
          rollup.cpp
          rollup_table.cpp run_keys.cpp runs.cpp sandbox_table.cpp snapshot.cpp usage.cpp usage_query.cpp
          write_lock.cpp
  PUBLIC sandfleet_calendar
  PRIVATE sandfleet_digest sandfleet_os SQLiteCpp nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
