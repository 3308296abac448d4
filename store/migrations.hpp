#pragma once

#include <span>
#include <string_view>

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace sandfleet {

// Script N takes a ledger from schema N to N + 1. A released script is never edited.
[[nodiscard]] std::span<const std::string_view> ledger_migrations();

// The database's schema version, which is how many of the scripts it has had. Throws if the database is not a ledger,
// or is from a later release.
[[nodiscard]] std::size_t schema_of(SQLite::Database& database,
                                    std::span<const std::string_view> scripts = ledger_migrations());

// Runs the scripts that the database lacks, each in a transaction. Throws as `schema_of` does, having changed nothing.
void migrate(SQLite::Database& database, std::span<const std::string_view> scripts);

// Migrates a ledger's file, after leaving a copy of the old schema beside it as NAME.schema-N.
void back_up_and_migrate(SQLite::Database& database);

}  // namespace sandfleet
