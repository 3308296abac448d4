// Checks, creates and replaces a ledger's file. These calls block, and throw on failure.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace sandfleet {

// Ask this before SQLite opens the file. SQLite takes a file of less than one page for a new database, and deletes its
// write-ahead log.
[[nodiscard]] bool is_missing_or_blank(const std::string& path);

// False if the file is missing, blank or without tables. A damaged file counts as a ledger, so that whoever opens it
// reports the damage.
[[nodiscard]] bool holds_ledger(const std::string& path);

// If the file is a restored backup, and the write-ahead log of the ledger that it replaced is still beside it, moves
// that log to NAME-wal.lost. SQLite would otherwise apply the log to the backup, and corrupt it. This must happen
// before the process opens the ledger, which DataFolder sees to.
void set_aside_replaced_log(const std::string& path);

// Puts a ledger without rows at `path`. A write-ahead log that a lost ledger left there is moved to NAME-wal.lost.
void create_ledger(const std::string& path);

// Has `fill` write a draft, which then replaces the file at `path`. After a power cut the file is whole or unchanged.
void write_whole_file(const std::string& path, mode_t mode, const std::function<void(const std::string& draft)>& fill);

}  // namespace sandfleet
