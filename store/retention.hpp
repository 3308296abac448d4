#pragma once

#include "store/detail.hpp"

namespace sandfleet {

// Deletes the detail rows of sandboxes that are rolled up and past the retention time. The Ledger owns it, and calls it
// during maintenance.
class Retention {
 public:
  explicit Retention(const SQLite::Database& database);

  // Deletes one block of the detail that lies wholly in hours which ended by `limit`. False if there was none. Call it
  // within a transaction.
  bool step(WallTime limit);

 private:
  DetailReader detail_;
  SQLite::Statement oldest_block_;
  SQLite::Statement delete_block_;
  SQLite::Statement mark_hour_;
  SQLite::Statement note_deleted_;
  std::array<SQLite::Statement, 3> deletions_;
};

}  // namespace sandfleet
