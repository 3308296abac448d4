#include "cli/commands/template/built_templates.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <boost/algorithm/string/trim.hpp>
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/client/daemon_client.hpp"
#include "cli/flags/require.hpp"
#include "core/at_exit.hpp"
#include "os/environment.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

}  // namespace

BuiltTemplates::BuiltTemplates(const DataFolder& data) : data_(data) {
  data.create();
  ::umask(022);  // The daemon may run as another user than the builder. The data folder's own mode keeps others out.
  const UniqueFd top = open_file(data.path(), O_RDONLY | O_DIRECTORY);
  struct stat status{};
  checked(::fstat(top.get(), &status), data.path());
  if (::geteuid() == 0 && status.st_uid != 0)
    owner_ = DaemonIds{{status.st_uid, status.st_gid == 0 ? status.st_uid : status.st_gid}};
  use_files_as_daemon(owner_, [&] {
    if (::mkdirat(top.get(), "templates", 0755) < 0 && errno != EEXIST) checked(-1, data.templates_path());
  });
  folder_.reset(checked(::openat(top.get(), "templates", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
                        data.templates_path() + " must be a folder, and not a link"));
}

void BuiltTemplates::await_other_folder_builds() const {
  checked(TEMP_FAILURE_RETRY(::flock(folder_.get(), LOCK_EX)), data_.templates_path());
}

void BuiltTemplates::write(const std::string& name, const std::string& definition) const {
  const std::string path = fmt::format("{}/{}.toml", data_.templates_path(), name);
  const std::string draft = fmt::format(".{}.{}", name, random_hex(8));
  const UniqueFd file(
      checked(::openat(folder_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644), path));
  const AtExit remove_draft([&] { ::unlinkat(folder_.get(), draft.c_str(), 0); });
  write_all(file.get(), definition, path);
  checked(::fsync(file.get()), path);
  checked(::renameat(folder_.get(), draft.c_str(), folder_.get(), (name + ".toml").c_str()), path);
  checked(::fsync(folder_.get()), path);
}

void BuiltTemplates::remove(const std::string& name) const {
  const int result = ::unlinkat(folder_.get(), (name + ".toml").c_str(), 0);
  require(result == 0 || errno != ENOENT, "no template was built as " + name);
  checked(result, "removing the template " + name);
}

// The key is sent to the URL, so a link leads only where the folder's owner may go.
UniqueFd BuiltTemplates::open_daemons_file(const char* name) const {
  const std::string path = data_.path() + '/' + name;
  constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
  if (UniqueFd file(::open(path.c_str(), kFlags | O_NOFOLLOW)); file) return file;
  UniqueFd linked;
  use_files_as_daemon(owner_, [&] { linked.reset(::open(path.c_str(), kFlags)); });
  return linked;
}

void BuiltTemplates::reload_daemon() const {
  struct flock holder{.l_type = F_RDLCK};
  // No link is followed here, since the lock's holder gets a signal.
  const UniqueFd lock(::open((data_.path() + "/lock").c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  if (!lock || ::fcntl(lock.get(), F_GETLK, &holder) < 0 || holder.l_type == F_UNLCK || holder.l_pid <= 0) return;
  const auto read_line = [&](const char* name) {
    const UniqueFd file = open_daemons_file(name);
    return file ? boost::trim_right_copy(read_all(file.get(), name)) : "";
  };
  const DaemonAddress address{read_line("url"),
                              environment_variable("SANDFLEET_API_KEY").value_or(read_line("admin.key"))};
  if (address.url.empty()) return;
  const auto reloads = [&] { return get_json(address, "/v1/pools"); };
  const nlohmann::json before = reloads().at("reloads");
  ::kill(holder.l_pid, SIGHUP);
  nlohmann::json after = reloads();
  for (int attempt = 0; attempt < 100 && after.at("reloads") == before; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    after = reloads();
  }
  const nlohmann::json& error = after.at("reload_error");
  require(error.is_null(), "that is done, but the daemon did not reload: " + error.dump());
}

void BuiltTemplates::remove_folders(const std::string& name, const std::string& but,
                                    const std::set<std::string>& recorded) const {
  for (const fs::path& build : fs::directory_iterator(path_of_descriptor(folder_.get()))) {
    if (!build.filename().string().starts_with(name + "@") || build.filename() == but) continue;
    const UniqueFd files(::open((build / "files").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const auto is_in_use = [&] { return files && ::flock(files.get(), LOCK_EX | LOCK_NB) < 0; };
    // The wait gives the daemon time to replace the warm sandboxes that hold the lock.
    for (int attempt = 0; attempt < 30 && is_in_use(); ++attempt)
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (is_in_use() || recorded.contains(build.filename())) {
      fmt::print(stderr, "sandfleet: {}/{} stays, as sandboxes still use it\n", data_.templates_path(),
                 build.filename().string());
    } else {
      fs::remove_all(build);
    }
  }
}

}  // namespace sandfleet
