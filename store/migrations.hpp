#pragma once

#include <span>
#include <string_view>

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace sandfleet {

// Script N takes a ledger from schema N to N + 1. A released script is never edited.
[[nodiscard]] std::span<const std::string_view> ledger_migrations();

// Runs the scripts that the database lacks, each in a transaction. Throws, having changed nothing, if the database is
// not a ledger or is from a later release.
void migrate(SQLite::Database& database, std::span<const std::string_view> scripts);

}  // namespace sandfleet
