#include "daemon/data_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "net/certificate_authority.hpp"
#include "os/environment.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"
#include "store/ledger_file.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

std::string default_path() {
  if (auto path = environment_variable("SANDFLEET_DATA_DIR")) return *path;
  if (auto data_home = environment_variable("XDG_DATA_HOME")) return *data_home + "/sandfleet";
  if (auto home = environment_variable("HOME")) return *home + "/.local/share/sandfleet";
  return "/var/lib/sandfleet";
}

std::optional<std::string> read_line(const std::string& path) {
  if (::access(path.c_str(), F_OK) != 0) return std::nullopt;
  std::string text = read_file(path);
  text.erase(text.find_last_not_of(" \r\n") + 1);
  if (text.empty()) return std::nullopt;
  return text;
}

void replace_line(const std::string& path, const std::string& line) { replace_file(path, line + "\n"); }

// Does what `chmod -R go+rX` does, unless `folder` itself is readable to all, as `template build` leaves it. `folder`
// is changed last, so that the next call takes up work that was interrupted.
void make_readable_to_all(const fs::path& folder) {
  constexpr fs::perms kRead = fs::perms::group_read | fs::perms::others_read;
  constexpr fs::perms kReadAndRun = kRead | fs::perms::group_exec | fs::perms::others_exec;
  const fs::file_status top = fs::symlink_status(folder);
  if (!fs::is_directory(top) || (top.permissions() & kReadAndRun) == kReadAndRun) return;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink()) continue;
    const bool may_run = (entry.status().permissions() & fs::perms::owner_exec) != fs::perms::none;
    fs::permissions(entry, may_run ? kReadAndRun : kRead, fs::perm_options::add);
  }
  fs::permissions(folder, kReadAndRun, fs::perm_options::add);
}

}  // namespace

DataFolder::DataFolder(const std::string& path) : path_(fs::absolute(path.empty() ? default_path() : path)) {}

void DataFolder::create() const {
  std::error_code error;
  if (fs::create_directories(path_, error)) fs::permissions(path_, fs::perms::owner_all);
  if (error) throw std::system_error(error, "cannot create the data folder " + path_);
}

std::string DataFolder::prepare_ledger() const {
  set_aside_replaced_log(ledger_path());
  return ledger_path();
}

std::string DataFolder::prepare_templates() const {
  // In another user's folder, that user could swap a file for a link to one that must stay private.
  if (struct stat folder{}; ::stat(path_.c_str(), &folder) < 0 || folder.st_uid != ::geteuid()) return templates_path();
  std::error_code none_were_built;
  for (const fs::directory_entry& build : fs::directory_iterator(templates_path(), none_were_built)) {
    try {
      make_readable_to_all(build.path() / "files");
    } catch (const fs::filesystem_error& error) {
      spdlog::warn("sandboxes may be unable to read {}: {}", build.path().string(), error.what());
    }
  }
  return templates_path();
}

void DataFolder::claim() {
  create();
  lock_ = open_file(lock_path(), O_RDWR | O_CREAT, 0600);
  // A client can test for this kind of lock without taking it, and a forked child does not inherit it.
  struct flock whole{.l_type = F_WRLCK};
  if (::fcntl(lock_.get(), F_SETLK, &whole) < 0) {
    if (errno != EAGAIN && errno != EACCES) checked(-1, "locking the data folder " + path_);
    throw std::runtime_error("another sandfleet daemon is using the data folder " + path_);
  }
  withdraw_url();
}

// Every command that makes a ledger leaves the lock's file, and every daemon leaves the installation's id.
bool DataFolder::has_been_used() const {
  return std::ranges::any_of(std::array{lock_path(), path_ + "/installation", ledger_path() + "-wal"},
                             [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; });
}

void DataFolder::claim_with_ledger() {
  const bool is_new = !has_been_used();
  claim();
  if (holds_ledger(prepare_ledger())) return;
  if (!is_new) {
    throw std::runtime_error(
        fmt::format("{0} is {1}, but this data folder has had a ledger. To restore it, put a backup in its place. To "
                    "start afresh, without the tenants' keys and what was spent, run this as the daemon's user: "
                    "sandfleet new-ledger --data-dir {2}",
                    ledger_path(), fs::exists(ledger_path()) ? "empty" : "missing", path_));
  }
  try {
    create_ledger(ledger_path());
  } catch (const std::runtime_error&) {
    ::unlink(lock_path().c_str());  // The folder is still new.
    throw;
  }
}

std::optional<std::string> DataFolder::read_key() const { return read_line(key_path()); }

std::string DataFolder::read_or_create_key() const {
  if (auto key = read_key()) return *key;
  std::string key = "e2b_" + random_hex(40);  // The form that E2B's SDKs insist on.
  replace_line(key_path(), key);
  return key;
}

std::string DataFolder::read_or_create_authority() const {
  const std::string path = authority_path();
  if (!std::filesystem::exists(path)) replace_file(path, CertificateAuthority::generate());
  return read_file(path);
}

std::string DataFolder::read_or_create_installation() const {
  const std::string path = path_ + "/installation";
  if (auto id = read_line(path)) return *id;
  std::string id = random_hex(16);
  replace_line(path, id);
  return id;
}

void DataFolder::publish_url(const std::string& url) const { replace_line(path_ + "/url", url); }

void DataFolder::withdraw_url() const { ::unlink((path_ + "/url").c_str()); }

std::optional<pid_t> lock_holder(const std::string& path) {
  const UniqueFd lock(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct flock holder{.l_type = F_RDLCK};
  if (!lock || ::fcntl(lock.get(), F_GETLK, &holder) < 0 || holder.l_type == F_UNLCK) return std::nullopt;
  return holder.l_pid;
}

std::optional<std::string> DataFolder::live_url() const {
  return is_claimed() ? read_line(path_ + "/url") : std::nullopt;
}

}  // namespace sandfleet
