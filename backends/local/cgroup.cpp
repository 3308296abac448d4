#include "backends/local/cgroup.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <cmath>
#include <filesystem>
#include <iterator>
#include <set>
#include <sstream>
#include <thread>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

constexpr int kCpuPeriodUs = 100'000;  // The kernel's default.

void set(const std::string& folder, const char* file, std::string_view value) {
  const std::string path = folder + "/" + file;
  write_all(open_file(path, O_WRONLY).get(), value, path);
}

bool has(const std::string& folder, const char* file) { return ::access((folder + "/" + file).c_str(), F_OK) == 0; }

std::set<std::string> members_of(const std::string& folder) {
  std::istringstream list(read_file(folder + "/cgroup.procs"));
  return {std::istream_iterator<std::string>(list), {}};
}

// Moves the processes of one cgroup into another as well. True if all were there, as one may fork while it is moved.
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

bool host_has_swap() {
  struct sysinfo host{};
  checked(::sysinfo(&host), "sysinfo");
  return host.totalswap > 0;
}

}  // namespace

void Cgroup::create() const {
  for (const std::string& folder : path_.folders()) checked(::mkdir(folder.c_str(), 0755), folder);
}

bool Cgroup::try_remove() const {
  bool is_gone = true;
  for (const std::string& folder : path_.folders()) is_gone &= ::rmdir(folder.c_str()) == 0 || errno == ENOENT;
  return is_gone && (path_.freezer.empty() || ::rmdir(path_.freezer.c_str()) == 0 || errno == ENOENT);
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
  set(path_.memory, path_.is_v2 ? "memory.max" : "memory.limit_in_bytes", std::to_string(bytes));
  // A swappiness of 0 still lets a program page itself out.
  if (!path_.is_v2 && host_has_swap()) set(path_.memory, "memory.memsw.limit_in_bytes", std::to_string(bytes));
}

void Cgroup::limit_processes(int count) const { set(path_.pids, "pids.max", std::to_string(count)); }

void Cgroup::limit_cpu(double cores) const {
  try {
    set(path_.cpu, path_.is_v2 ? "cpu.max" : "cpu.cfs_quota_us", std::to_string(std::lround(cores * kCpuPeriodUs)));
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::invalid_argument) throw;
    throw std::system_error(error.code(), "the template's cpu is above the quota of the daemon's own cgroup");
  }
}

std::int64_t Cgroup::memory_bytes() const {
  return std::stoll(read_file(path_.memory + (path_.is_v2 ? "/memory.current" : "/memory.usage_in_bytes")));
}

int Cgroup::oom_kills() const {
  const std::string events = read_file(path_.memory + (path_.is_v2 ? "/memory.events" : "/memory.oom_control"));
  constexpr std::string_view kKey = "\noom_kill ";
  return std::stoi(events.substr(events.find(kKey) + kKey.size()));
}

void Cgroup::freeze() const {
  if (path_.is_v2) {
    set(path_.memory, "cgroup.freeze", "1");
  } else {
    if (path_.freezer.empty())
      throw std::system_error(ENOTSUP, std::generic_category(), "this host has no freezer cgroup");
    std::filesystem::create_directories(path_.freezer);
    set(path_.freezer, "freezer.state", "FROZEN");
  }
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

std::vector<UniqueFd> Cgroup::open_member_files() const {
  std::vector<UniqueFd> files;
  for (const std::string& folder : path_.folders()) {
    files.push_back(open_file(folder + (path_.is_v2 ? "/cgroup.procs" : "/tasks"), O_WRONLY));
  }
  return files;
}

std::vector<UniqueFd> Cgroup::open_for_spawner() const {
  if (!path_.is_v2) return open_member_files();
  std::vector<UniqueFd> folder;
  folder.push_back(open_file(path_.memory, O_PATH | O_DIRECTORY));
  return folder;
}

void Cgroup::let_spawn(uid_t user) const {
  if (!path_.is_v2 || user == ::geteuid()) return;
  const std::string file = path_.memory + "/cgroup.procs";
  checked(::chown(file.c_str(), user, static_cast<gid_t>(-1)), file);
}

}  // namespace sandfleet
