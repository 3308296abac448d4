// Nothing outside the store includes this.
#pragma once

#include <mutex>
#include <string>

#include "store/sql.hpp"
#include "store/write_lock.hpp"

namespace sandfleet {

// A connection for one small change to an existing ledger, whether or not its daemon is up. Make it a local variable:
// it keeps all other writers out for as long as it lives. Each commit is synced.
class OneOffWriter {
 public:
  explicit OneOffWriter(const std::string& ledger_path)
      : writing_(ledger_path, WriteLock::kLongTimeout),
        lock_(writing_),
        database_(ledger_path, SQLite::OPEN_READWRITE, kBusyTimeoutMs) {
    database_.exec("PRAGMA synchronous = FULL");
  }

  [[nodiscard]] SQLite::Database& database() { return database_; }

 private:
  WriteLock writing_;
  std::scoped_lock<WriteLock> lock_;
  SQLite::Database database_;
};

}  // namespace sandfleet
