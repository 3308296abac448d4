#include "backends/local/cgroup.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <cmath>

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
  return is_gone;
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

bool Cgroup::has_oom_kills() const {
  const std::string events = read_file(path_.memory + (path_.is_v2 ? "/memory.events" : "/memory.oom_control"));
  return events.find("\noom_kill 0") == std::string::npos;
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
