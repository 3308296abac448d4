#pragma once

#include "store/detail.hpp"

namespace sandfleet {

// Deletes the detail rows of sandboxes that are rolled up and old.
class Retention {
 public:
  explicit Retention(const SQLite::Database& database);

  // Call it within a transaction. Deletes a little of what lies wholly in hours that ended by `limit`, and is false if
  // there was nothing.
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
