#include "store/ledger_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>

#include "os/error.hpp"
#include "os/files.hpp"
#include "store/migrations.hpp"
#include "store/sql.hpp"
#include "store/write_lock.hpp"

namespace sandfleet {
namespace {

void set_aside_log(const std::string& path) {
  if (const std::string log = path + "-wal"; std::filesystem::exists(log)) std::filesystem::rename(log, log + ".lost");
}

}  // namespace

bool is_missing_or_blank(const std::string& path) {
  constexpr std::uintmax_t kSmallestPageBytes = 512;
  return !std::filesystem::exists(path) || std::filesystem::file_size(path) < kSmallestPageBytes;
}

bool holds_ledger(const std::string& path) {
  if (is_missing_or_blank(path)) return false;
  WriteLock writing(path, WriteLock::kLongTimeout);
  const std::scoped_lock lock(writing);  // Opening may roll back a killed writer's journal, and closing may checkpoint.
  try {
    SQLite::Database database(path, SQLite::OPEN_READWRITE, kBusyTimeoutMs);
    return schema_of(database) > 0;
  } catch (const std::runtime_error&) {
    return true;
  }
}

void write_whole_file(const std::string& path, mode_t mode, const std::function<void(const std::string& draft)>& fill) {
  const std::string draft = path + ".part";
  try {
    const UniqueFd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, mode);
    fill(draft);
    checked(::fsync(file.get()), draft);
    std::filesystem::rename(draft, path);
    sync_folder(std::filesystem::absolute(path).parent_path());
  } catch (const std::runtime_error&) {
    ::unlink(draft.c_str());
    throw;
  }
}

// The header tells the two apart: a live ledger's says that it uses a log before any log exists, and a backup's says
// that it uses none.
void set_aside_replaced_log(const std::string& path) {
  constexpr off_t kWriteVersionOffset = 18;
  constexpr char kWithoutLog = 1;
  const auto is_backup = [&path] {
    char version = 0;
    checked(::pread(open_file(path, O_RDONLY).get(), &version, 1, kWriteVersionOffset), path);
    return version == kWithoutLog;
  };
  // Readers call this too, and should not wait for the lock in the usual case.
  if (is_missing_or_blank(path) || !std::filesystem::exists(path + "-wal") || !is_backup()) return;
  WriteLock writing(path, WriteLock::kLongTimeout);
  const std::scoped_lock lock(writing);
  if (is_backup()) set_aside_log(path);
}

void create_ledger(const std::string& path) try {
  set_aside_log(path);
  write_whole_file(path, 0644, [](const std::string& draft) {
    SQLite::Database database(draft, SQLite::OPEN_READWRITE);
    database.exec("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");  // A draft is synced once, when whole.
    migrate(database, ledger_migrations());
  });
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("cannot create the ledger {}: {}", path, error.what()));
}

}  // namespace sandfleet
