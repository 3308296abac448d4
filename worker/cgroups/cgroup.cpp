#include "worker/cgroups/cgroup.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <sstream>
#include <thread>

#include "core/bytes.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "worker/cpus/threads.hpp"

namespace sandfleet {
namespace {

constexpr int kCpuPeriodUs = 100'000;  // The kernel's default.

std::set<std::string> members_of(const std::string& folder) {
  std::istringstream list(read_file(folder + "/cgroup.procs"));
  return {std::istream_iterator<std::string>(list), {}};
}

// Adds the processes of the cgroup `from` to the cgroup `to`, which is in another v1 hierarchy. Returns true if all
// were there already. Otherwise the caller must repeat, since a process may have forked meanwhile.
bool gather(const std::string& from, const std::string& to) {
  const std::set<std::string> present = members_of(to);
  bool were_all_there = true;
  for (const std::string& pid : members_of(from)) {
    if (present.contains(pid)) continue;
    were_all_there = false;
    const UniqueFd file = open_file(to + "/cgroup.procs", O_WRONLY);
    if (::write(file.get(), pid.data(), pid.size()) < 0 && errno != ESRCH) checked(-1, to);
  }
  return were_all_there;
}

// The number after `key` in a file of "key number" lines. `key` must not be on the first line.
std::int64_t count_in(const std::string& lines, const std::string& key) {
  return std::stoll(lines.substr(lines.find("\n" + key + " ") + key.size() + 2));
}

// The answer is kept for a second, because sysinfo visits every block device, and each disk is one.
bool host_has_swap() {
  thread_local std::chrono::steady_clock::time_point valid_until;
  thread_local struct sysinfo host{};
  if (const auto now = std::chrono::steady_clock::now(); now >= valid_until) {
    checked(::sysinfo(&host), "sysinfo");
    valid_until = now + std::chrono::seconds(1);
  }
  return host.totalswap > 0;
}

}  // namespace

void Cgroup::keep_open() {
  std::vector<OpenFolder> folders;
  for (const std::string& folder : path_.folders())
    folders.push_back({folder + "/", open_file(folder, O_PATH | O_DIRECTORY)});
  open_folders_ = std::make_shared<const std::vector<OpenFolder>>(std::move(folders));
}

Cgroup Cgroup::child(const std::string& name) const {
  Cgroup child(path_.child(name));
  child.open_folders_ = open_folders_;
  return child;
}

std::pair<int, const char*> Cgroup::shorten(const std::string& path) const {
  if (!open_folders_) return {AT_FDCWD, path.c_str()};
  for (const auto& [start, descriptor] : *open_folders_) {
    if (path.starts_with(start)) return {descriptor.get(), path.c_str() + start.size()};
  }
  return {AT_FDCWD, path.c_str()};
}

UniqueFd Cgroup::open(const std::string& path, int flags) const {
  const auto [folder, rest] = shorten(path);
  return UniqueFd(checked(::openat(folder, rest, flags | O_CLOEXEC), path));
}

bool Cgroup::has(const std::string& folder, const char* file) const {
  const std::string path = folder + "/" + file;
  const auto [start, rest] = shorten(path);
  return ::faccessat(start, rest, F_OK, 0) == 0;
}

void Cgroup::set(const std::string& folder, const char* file, std::string_view value) const {
  const std::string path = folder + "/" + file;
  write_all(open(path, O_WRONLY).get(), value, path);
}

void Cgroup::create() const {
  for (const std::string& folder : path_.folders()) {
    const auto [parent, name] = shorten(folder);
    checked(::mkdirat(parent, name, 0755), folder);
  }
}

bool Cgroup::try_remove() const {
  const auto remove = [this](const std::string& folder) {
    const auto [parent, name] = shorten(folder);
    return ::unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
  };
  bool is_gone = true;
  for (const std::string& folder : path_.folders()) is_gone &= remove(folder);
  return is_gone && (path_.freezer.empty() || remove(path_.freezer));
}

void Cgroup::enable_controllers_below() const {
  if (path_.is_v2) {
    set(path_.memory, "cgroup.subtree_control", "+memory +cpu +pids");
  } else {
    set(path_.memory, "memory.use_hierarchy", "1");
  }
}

void Cgroup::forbid_swap() const {
  if (!path_.is_v2) {
    set(path_.memory, "memory.swappiness", "0");
  } else if (has(path_.memory, "memory.swap.max")) {
    set(path_.memory, "memory.swap.max", "0");
  } else if (host_has_swap()) {
    throw std::runtime_error(
        "sandboxes could pass their memory limit by swapping: boot with swapaccount=1, or swapoff");
  }
}

void Cgroup::limit_memory(std::int64_t bytes) const {
  // On v1, the limit may never be above that with swap.
  if (!path_.is_v2 && host_has_swap()) set(path_.memory, "memory.memsw.limit_in_bytes", "-1");
  set(path_.memory, path_.is_v2 ? "memory.max" : "memory.limit_in_bytes", std::to_string(bytes));
  // A swappiness of 0 still lets a program page itself out.
  if (!path_.is_v2 && host_has_swap()) set(path_.memory, "memory.memsw.limit_in_bytes", std::to_string(bytes));
  // On v1, TCP buffers are counted apart from other memory, and only once they have a limit.
  constexpr const char* kTcpLimit = "memory.kmem.tcp.limit_in_bytes";
  if (!path_.is_v2 && has(path_.memory, kTcpLimit)) set(path_.memory, kTcpLimit, std::to_string(bytes / 4));
}

void Cgroup::limit_processes(int count) const { set(path_.pids, "pids.max", std::to_string(count)); }

void Cgroup::limit_cpu(double cores) const {
  try {
    set(path_.cpu, path_.is_v2 ? "cpu.max" : "cpu.cfs_quota_us", std::to_string(std::lround(cores * kCpuPeriodUs)));
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::invalid_argument) throw;
    throw std::system_error(error.code(), "the template's cpu is above the quota of the worker's own cgroup");
  }
}

std::int64_t Cgroup::memory_bytes() const {
  const std::string path = path_.memory + (path_.is_v2 ? "/memory.current" : "/memory.usage_in_bytes");
  return std::stoll(read_all(open(path, O_RDONLY).get(), path));
}

std::string Cgroup::oom_kills_file() const {
  return path_.memory + (path_.is_v2 ? "/memory.events" : "/memory.oom_control");
}

int Cgroup::oom_kills() const { return static_cast<int>(count_in(read_file(oom_kills_file()), "oom_kill")); }

std::int64_t Cgroup::cache_bytes() const {
  const std::string counts = read_file(path_.memory + "/memory.stat");
  return count_in(counts, "active_file") + count_in(counts, "inactive_file");
}

std::int64_t Cgroup::held_bytes() const { return std::max<std::int64_t>(0, memory_bytes() - cache_bytes()); }

void Cgroup::drop_cache() const {
  if (!path_.is_v2) return set(path_.memory, "memory.force_empty", "0");
  set(path_.memory, "memory.high", std::to_string(held_bytes()));
  clear_memory_alarm();
}

UniqueFd Cgroup::set_memory_alarm(std::int64_t bytes) const {
  if (path_.is_v2) {
    UniqueFd events = open_file(path_.memory + "/memory.events", O_RDONLY);
    std::ignore = read_all(events.get(), "memory.events");  // Only changes after a read are signalled.
    set(path_.memory, "memory.high", std::to_string(bytes));
    return events;
  }
  UniqueFd alarm(checked(::eventfd(0, EFD_CLOEXEC), "eventfd"));
  const UniqueFd usage = open_file(path_.memory + "/memory.usage_in_bytes", O_RDONLY);
  set(path_.memory, "cgroup.event_control",
      std::to_string(alarm.get()) + " " + std::to_string(usage.get()) + " " + std::to_string(bytes));
  if (memory_bytes() >= bytes) ::eventfd_write(alarm.get(), 1);  // The kernel signals only a later crossing.
  return alarm;
}

// On v1, closing the alarm's descriptor is enough.
void Cgroup::clear_memory_alarm() const {
  if (path_.is_v2) set(path_.memory, "memory.high", "max");
}

std::vector<pid_t> Cgroup::threads() const {
  std::istringstream list(read_file(path_.cpu + (path_.is_v2 ? "/cgroup.threads" : "/tasks")));
  return {std::istream_iterator<pid_t>(list), {}};
}

Duration Cgroup::cpu_time() const {
  constexpr int kFieldsBeforeTimes = 11;  // After the name, which may have spaces.
  std::int64_t ticks = 0;
  for (const pid_t pid : processes()) {
    std::ifstream file("/proc/" + std::to_string(pid) + "/stat");  // Empty if the process has ended meanwhile.
    const std::string line = (std::ostringstream() << file.rdbuf()).str();
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string field;
    for (int index = 0; index < kFieldsBeforeTimes + 4 && fields >> field; ++index)
      ticks += index < kFieldsBeforeTimes ? 0 : std::stoll(field);
  }
  return Duration(std::chrono::seconds(ticks)) / ::sysconf(_SC_CLK_TCK);
}

int Cgroup::runnable_threads(int most) const {
  int count = 0;
  for (const pid_t thread : threads()) {
    if (is_runnable(thread) && ++count == most) break;
  }
  return count;
}

void Cgroup::create_freezer() const {
  if (!path_.freezer.empty()) std::filesystem::create_directories(path_.freezer);
}

void Cgroup::prepare_to_freeze() const {
  if (path_.is_v2) return;
  if (path_.freezer.empty())
    throw std::system_error(ENOTSUP, std::generic_category(), "this host has no freezer cgroup");
  create_freezer();
  gather(path_.pids, path_.freezer);
}

void Cgroup::begin_freeze() const {
  prepare_to_freeze();
  begin_prepared_freeze();
}

void Cgroup::begin_prepared_freeze() const {
  if (path_.is_v2) {
    set(path_.memory, "cgroup.freeze", "1");
  } else {
    set(path_.freezer, "freezer.state", "FROZEN");
  }
}

std::vector<pid_t> Cgroup::processes() const {
  std::vector<pid_t> pids;
  for (const std::string& pid : members_of(path_.pids)) pids.push_back(std::stoi(pid));
  return pids;
}

// A pid that is still listed after it has been opened is the cgroup's process, and not a later one.
void Cgroup::kill_all() const {
  std::map<std::string, UniqueFd> opened;
  for (const std::string& pid : members_of(path_.pids))
    opened[pid].reset(static_cast<int>(::syscall(SYS_pidfd_open, std::stoi(pid), 0)));
  for (const std::string& pid : members_of(path_.pids)) kill_through_pidfd(opened[pid].get());
}

void Cgroup::await_frozen() const {
  const auto is_frozen = [this] {
    if (path_.is_v2) return read_file(path_.memory + "/cgroup.events").find("frozen 1") != std::string::npos;
    return gather(path_.pids, path_.freezer) && read_file(path_.freezer + "/freezer.state").starts_with("FROZEN");
  };
  for (int attempt = 0; !is_frozen(); ++attempt) {
    if (attempt == 1000) throw std::system_error(EBUSY, std::generic_category(), "a process does not stop");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void Cgroup::thaw() const {
  if (path_.is_v2) set(path_.memory, "cgroup.freeze", "0");
  if (!path_.is_v2 && has(path_.freezer, "freezer.state")) set(path_.freezer, "freezer.state", "THAWED");
}

void Cgroup::stop_growth(std::int64_t limit_bytes) const {
  if (path_.is_v2) return;
  // The slack lets short system calls finish. If a write outgrows the slack first, the kernel refuses the new limit, so
  // the slack doubles and the loop tries again.
  for (std::int64_t slack_bytes = 2 * kMiB;; slack_bytes *= 2) {
    const std::int64_t bytes = memory_bytes() + slack_bytes;
    if (bytes >= limit_bytes) return;
    set(path_.memory, "memory.oom_control", "1");
    try {
      return set(path_.memory, "memory.limit_in_bytes", std::to_string(bytes));
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::device_or_resource_busy) throw;
    }
  }
}

void Cgroup::allow_growth(std::int64_t limit_bytes) const {
  if (path_.is_v2) return;
  set(path_.memory, "memory.limit_in_bytes", std::to_string(limit_bytes));
  set(path_.memory, "memory.oom_control", "0");
}

std::vector<UniqueFd> Cgroup::open_member_files() const {
  std::vector<UniqueFd> files;
  for (const std::string& folder : path_.folders()) {
    files.push_back(open(folder + (path_.is_v2 ? "/cgroup.procs" : "/tasks"), O_WRONLY));
  }
  if (::geteuid() != 0 && !path_.freezer.empty() && has(path_.freezer, "tasks"))
    files.push_back(open_file(path_.freezer + "/tasks", O_WRONLY));
  return files;
}

std::vector<UniqueFd> Cgroup::open_for_spawner() const {
  if (!path_.is_v2) return open_member_files();
  std::vector<UniqueFd> folder;
  folder.push_back(open(path_.memory, O_PATH | O_DIRECTORY));
  return folder;
}

void Cgroup::let_spawn(uid_t user) const {
  if (!path_.is_v2 || user == ::geteuid()) return;
  const std::string file = path_.memory + "/cgroup.procs";
  checked(::chown(file.c_str(), user, static_cast<gid_t>(-1)), file);
}

}  // namespace sandfleet
