#include "store/backup.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <functional>

#include "os/error.hpp"
#include "os/files.hpp"
#include "store/migrations.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

void make_whole(const std::string& from, const std::string& path, const std::function<void(const std::string&)>& fill) {
  const std::string draft = path + ".part";
  try {
    const UniqueFd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
    fill(draft);
    checked(::fsync(file.get()), draft);
    fs::rename(draft, path);
    checked(::fsync(open_file(fs::absolute(path).parent_path(), O_RDONLY).get()), path);
  } catch (const std::runtime_error& error) {
    ::unlink(draft.c_str());
    throw std::runtime_error(fmt::format("cannot copy {} to {}: {}", from, path, error.what()));
  }
}

void merge_keys(const std::string& from, const std::string& to) {
  SQLite::Database source(from, SQLite::OPEN_READONLY, 30 * kBusyTimeoutMs);
  std::ignore = schema_of(source);
  SQLite::Database target(to, SQLite::OPEN_READWRITE, 30 * kBusyTimeoutMs);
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

void copy_ledger(const std::string& from, const std::string& to) {
  make_whole(from, to, [&from](const std::string& draft) {
    SQLite::Database ledger(from, SQLite::OPEN_READONLY, 30 * kBusyTimeoutMs);
    std::ignore = schema_of(ledger);
    SQLite::Statement copy(ledger, "VACUUM INTO ?");
    execute(copy, draft);
  });
}

void copy_keys(const std::string& from, const std::string& to) {
  if (fs::exists(to)) {
    merge_keys(from, to);
  } else {
    make_whole(from, to, [&from](const std::string& draft) { merge_keys(from, draft); });
  }
}

}  // namespace sandfleet
