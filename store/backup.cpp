#include "store/backup.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <tuple>

#include "store/ledger_file.hpp"
#include "store/migrations.hpp"
#include "store/one_off_writer.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

// Refuses an empty ledger, whose copy could otherwise replace the last good backup.
SQLite::Database open_source(const std::string& path) {
  if (is_missing_or_blank(path)) throw std::runtime_error("it is empty");
  SQLite::Database source(path, SQLite::OPEN_READONLY, 30 * kBusyTimeoutMs);
  if (schema_of(source) == 0) throw std::runtime_error("it is empty");
  return source;
}

void merge_keys(const std::string& from, const std::string& to) {
  SQLite::Database source = open_source(from);
  OneOffWriter writer(to);
  SQLite::Database& target = writer.database();
  back_up_and_migrate(target);
  if (!source.tableExists("api_keys")) return;
  SQLite::Statement keys(
      source, "SELECT id, secret_hash, tenant, role, name, created_us, revoked_us FROM api_keys ORDER BY rowid");
  SQLite::Statement insert(target,
                           "INSERT INTO api_keys VALUES (?, ?, ?, ?, ?, ?, nullif(?, 0)) "
                           "ON CONFLICT (id) DO UPDATE SET revoked_us = coalesce(revoked_us, excluded.revoked_us)");
  SQLite::Transaction transaction(target);
  for_each_row(keys, [&](Columns row) {
    const std::tuple key{row.text(), row.text(), row.text(), row.text(), row.text(), row.integer(), row.integer()};
    std::apply([&](const auto&... values) { execute(insert, values...); }, key);
  });
  transaction.commit();
}

}  // namespace

void copy_ledger(const std::string& from, const std::string& to) try {
  write_whole_file(to, 0600, [&from](const std::string& draft) {
    SQLite::Database ledger = open_source(from);
    SQLite::Statement copy(ledger, "VACUUM INTO ?");
    execute(copy, draft);
  });
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("cannot copy {} to {}: {}", from, to, error.what()));
}

void copy_keys(const std::string& from, const std::string& to) try {
  merge_keys(from, to);
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("cannot copy the keys of {} to {}: {}", from, to, error.what()));
}

}  // namespace sandfleet
