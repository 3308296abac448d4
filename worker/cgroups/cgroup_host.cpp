#include "worker/cgroups/cgroup_host.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>

#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOwnLeaf = "sandfleet-daemon";

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(std::move(part));
  return parts;
}

bool lists(const std::string& list, char separator, std::string_view item) {
  return std::ranges::count(split(list, separator), item) > 0;
}

// An empty `controller` stands for the v2 hierarchy.
std::optional<std::string> folder_of(std::string_view controller, const std::string& cgroup_file,
                                     const std::string& mountinfo_file) {
  std::optional<fs::path> own;
  for (const std::string& line : split(cgroup_file, '\n')) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (controller.empty() ? controllers.empty() : lists(controllers, ',', controller)) own = line.substr(second + 1);
  }
  if (!own) return std::nullopt;

  for (const std::string& line : split(mountinfo_file, '\n')) {
    const std::vector<std::string> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (fields.end() - dash < 4) continue;
    if (controller.empty() ? dash[1] != "cgroup2" : dash[1] != "cgroup" || !lists(dash[3], ',', controller)) continue;
    // A container is often given only its own subtree.
    const std::string below_mount = own->lexically_relative(fields[3]);
    if (!below_mount.starts_with("..")) return below_mount == "." ? fields[4] : fields[4] + "/" + below_mount;
  }
  return std::nullopt;
}

CgroupPath own_cgroup() { return locate_cgroup(read_file("/proc/self/cgroup"), read_file("/proc/self/mountinfo")); }

void enable_controllers(const std::string& folder) {
  const std::string offered = split(read_file(folder + "/cgroup.controllers") + "\n", '\n').front();
  for (const char* controller : {"memory", "cpu", "pids"}) {
    if (!lists(offered, ' ', controller)) {
      throw std::runtime_error(fmt::format("{} has no {} controller", folder, controller));
    }
  }
  // Only the root cgroup, which has no cgroup.type, may both hold processes and pass controllers down.
  if (fs::exists(folder + "/cgroup.type")) {
    const std::string pid = std::to_string(::getpid());
    if (std::ranges::any_of(split(read_file(folder + "/cgroup.procs"), '\n'),
                            [&](const std::string& member) { return member != pid; })) {
      throw std::runtime_error(folder + " is shared with other processes");
    }
    const fs::path leaf = fs::path(folder) / kOwnLeaf;
    fs::create_directory(leaf);
    write_file(leaf / "cgroup.procs", "0");
  }
  write_file(folder + "/cgroup.subtree_control", "+memory +cpu +pids");
}

}  // namespace

CgroupPath CgroupPath::child(const std::string& name) const {
  return {is_v2, memory + "/" + name, cpu + "/" + name, pids + "/" + name, freezer.empty() ? "" : freezer + "/" + name};
}

std::vector<std::string> CgroupPath::folders() const {
  std::vector<std::string> distinct{memory};
  if (cpu != memory) distinct.push_back(cpu);
  if (pids != memory && pids != cpu) distinct.push_back(pids);
  return distinct;
}

CgroupPath locate_cgroup(const std::string& cgroup_file, const std::string& mountinfo_file) {
  const auto find = [&](std::string_view controller) { return folder_of(controller, cgroup_file, mountinfo_file); };
  const auto memory = find("memory");
  const auto cpu = find("cpu");
  const auto pids = find("pids");
  if (memory && cpu && pids) return {false, *memory, *cpu, *pids, find("freezer").value_or("")};
  if (const auto unified = find(""); unified && !memory) return {true, *unified, *unified, *unified};
  throw std::runtime_error(
      "sandboxes cannot be limited, as the memory, cpu and pids cgroup controllers are not all mounted. Mount cgroup2 "
      "at /sys/fs/cgroup, or boot with systemd.unified_cgroup_hierarchy=1");
}

CgroupPath claim_own_cgroup() {
  CgroupPath own = own_cgroup();
  if (!own.is_v2) {
    for (const std::string& folder : own.folders()) {
      if (::access(folder.c_str(), W_OK) == 0) continue;
      throw std::runtime_error(fmt::format(
          "sandboxes cannot be limited, as the cgroup {} is not writable. This host has cgroup v1, so run sandfleet as "
          "root; in a container, give it a writable /sys/fs/cgroup",
          folder));
    }
    const bool is_shared = std::ranges::count(own.folders(), own.freezer) > 0;
    if (is_shared || ::access(own.freezer.c_str(), W_OK) != 0) own.freezer.clear();
    return own;
  }

  const fs::path path = own.memory;
  const std::string folder = path.filename() == kOwnLeaf ? path.parent_path() : path;
  try {
    enable_controllers(folder);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format(
        "sandboxes cannot be limited without a delegated cgroup: {}. Use scripts/start, or `systemd-run {}--scope -p "
        "Delegate=yes sandfleet ...`, or Delegate=yes in a unit. Before systemd 252, an ordinary user also needs "
        "`Delegate=cpu memory pids` in a drop-in for user@.service",
        error.what(), ::geteuid() == 0 ? "" : "--user "));
  }
  return {true, folder, folder, folder};
}

std::int64_t usable_memory_bytes() {
  std::int64_t least = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const CgroupPath own = own_cgroup();
  for (fs::path folder = own.memory; fs::exists(folder / "cgroup.procs"); folder = folder.parent_path()) {
    const fs::path file = folder / (own.is_v2 ? "memory.max" : "memory.limit_in_bytes");
    std::int64_t limit = 0;
    if (fs::exists(file) && std::istringstream(read_file(file)) >> limit) least = std::min(least, limit);
  }
  return least;
}

double usable_cores() {
  cpu_set_t allowed{};
  double least = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : static_cast<double>(::sysconf(_SC_NPROCESSORS_ONLN));
  const CgroupPath own = own_cgroup();
  for (fs::path folder = own.cpu; fs::exists(folder / "cgroup.procs"); folder = folder.parent_path()) {
    const fs::path file = folder / (own.is_v2 ? "cpu.max" : "cpu.cfs_quota_us");
    if (!fs::exists(file)) continue;
    std::istringstream numbers(read_file(file) + (own.is_v2 ? "" : read_file(folder / "cpu.cfs_period_us")));
    double quota = 0;
    double period = 0;
    if (numbers >> quota >> period && quota > 0) least = std::min(least, quota / period);
  }
  return least;
}

}  // namespace sandfleet
