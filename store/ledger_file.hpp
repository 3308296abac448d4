// Whether a ledger's file is there, and making one. These calls block, and throw on failure.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace sandfleet {

// Ask this before SQLite opens the file: it takes one without a page for a new database, and deletes its log.
[[nodiscard]] bool is_missing_or_blank(const std::string& path);

// False if the file is missing, blank or without tables. A damaged file counts as a ledger, so that whoever opens it
// reports the damage.
[[nodiscard]] bool holds_ledger(const std::string& path);

// If the file is a backup that was put beside the write-ahead log of the ledger that it replaces, moves that log to
// NAME-wal.lost. SQLite would apply it to the backup, and so corrupt that. Call it before this process opens the
// ledger.
void set_aside_replaced_log(const std::string& path);

// Puts a ledger without rows at `path`. A write-ahead log that a lost ledger left there is set aside likewise.
void create_ledger(const std::string& path);

// Has `fill` write a draft, which then replaces the file at `path`. After a power cut the file is whole or unchanged.
void write_whole_file(const std::string& path, mode_t mode, const std::function<void(const std::string& draft)>& fill);

}  // namespace sandfleet
