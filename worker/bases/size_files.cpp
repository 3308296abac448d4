#include "worker/bases/size_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cmath>
#include <ranges>
#include <sstream>

#include "guest/busybox_free.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

long cpus_of(const Limits& limits) {
  return std::min(::sysconf(_SC_NPROCESSORS_ONLN), std::lround(std::ceil(limits.cpu)));
}

std::vector<std::string> controllers_in(std::string_view hierarchy) {
  std::vector<std::string> controllers;
  boost::split(controllers, hierarchy, boost::is_any_of(","));
  return controllers;
}

// The host's lines, as programs look for many of them, but with none of the host's figures. Some memory shows as used,
// because programs take a machine with none for broken.
std::string meminfo(std::int64_t bytes) {
  std::string text;
  std::istringstream lines(read_file("/proc/meminfo"));
  for (std::string line; std::getline(lines, line);) {
    const std::string name = line.substr(0, line.find(' '));
    if (name == "Hugepagesize:") {
      text += line + '\n';
      continue;
    }
    std::int64_t shown = 0;
    if (name == "MemTotal:" || name == "CommitLimit:") shown = bytes;
    if (name == "MemFree:" || name == "MemAvailable:") shown = bytes - (bytes / 64);
    text += fmt::format("{:<16}{:>8}{}\n", name, shown / kKiB, line.ends_with("kB") ? " kB" : "");
  }
  return text;
}

// An empty line ends the entry of each CPU.
std::string cpuinfo(long cpus) {
  const std::string all = read_file("/proc/cpuinfo");
  std::size_t end = 0;
  for (long cpu = 0; cpu < cpus && end < all.size(); ++cpu) end = std::min(all.find("\n\n", end), all.size()) + 2;
  return all.substr(0, end);
}

std::string cpu_statistics(long cpus) {
  constexpr const char* kNoTimes = " 0 0 0 0 0 0 0 0 0 0\n";
  std::string text = fmt::format("cpu {}", kNoTimes);
  for (long cpu = 0; cpu < cpus; ++cpu) text += fmt::format("cpu{}{}", cpu, kNoTimes);
  const std::string all = read_file("/proc/stat");
  const std::size_t boot = all.find("\nbtime ") + 1;
  return fmt::format("{}intr 0\nctxt 0\n{}\nprocesses 0\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n", text,
                     all.substr(boot, all.find('\n', boot) - boot));
}

// Takes the options of BusyBox's `free`, and prints its table.
constexpr std::string_view kFreeScript = R"(#!/bin/busybox sh
case $1 in
  -[bkmgh]*) unit=$1 ;;
  -*) exec /bin/busybox free --help ;;
  *) unit=-k ;;
esac
exec /bin/busybox awk -v unit="$unit" '
  function shown(kib,  power) {
    if (unit != "-h") return sprintf("%.0f", kib * 1024 / scale[unit])
    for (power = 1; kib >= 1024; ++power) kib /= 1024
    return kib ? sprintf("%.1f%s", kib, substr("KMGT", power, 1)) : 0
  }
  BEGIN {
    unit = substr(unit, 1, 2)
    scale["-b"] = 1; scale["-k"] = 1024; scale["-m"] = 1048576; scale["-g"] = 1073741824
  }
  { kib[$1] = $2 }
  END {
    row = "%-7s%12s%12s%12s%12s%12s%12s\n"
    printf row, "", "total", "used", "free", "shared", "buff/cache", "available"
    total = kib["MemTotal:"]
    free = kib["MemFree:"]
    printf row, "Mem:", shown(total), shown(total - free), shown(free), 0, 0, shown(kib["MemAvailable:"])
    printf "%-7s%12d%12d%12d\n", "Swap:", 0, 0, 0
  }' /proc/meminfo
)";

// Programs look for the files of either version of cgroups.
void add_limit_files(OwnFiles& own, const Limits& limits) {
  constexpr int kPeriodUs = 100'000;
  const long quota_us = std::lround(limits.cpu * kPeriodUs);
  const std::string memory = fmt::format("{}\n", limits.memory_bytes);
  own.folders.insert(own.folders.end(), {"/sys/fs/cgroup/cpu", "/sys/fs/cgroup/memory"});
  own.files.insert(own.files.end(), {{"/sys/fs/cgroup/memory.max", memory},
                                     {"/sys/fs/cgroup/memory/memory.limit_in_bytes", memory},
                                     {"/sys/fs/cgroup/cpu.max", fmt::format("{} {}\n", quota_us, kPeriodUs)},
                                     {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", fmt::format("{}\n", quota_us)},
                                     {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", fmt::format("{}\n", kPeriodUs)}});
}

// Each CPU is a core of its own, and all are in one socket.
void add_topology(OwnFiles& own, const std::string& cpu_folder, long cpus) {
  const auto as_mask = [](long first, long last) {
    std::vector<std::uint32_t> words((last / 32) + 1);
    for (long cpu = first; cpu <= last; ++cpu) words[words.size() - 1 - (cpu / 32)] |= 1U << (cpu % 32);
    return fmt::format("{:08x}\n", fmt::join(words, ","));
  };
  for (long cpu = 0; cpu < cpus; ++cpu) {
    const std::string folder = fmt::format("{}/cpu{}", cpu_folder, cpu);
    const std::string topology = folder + "/topology";
    const std::string number = fmt::format("{}\n", cpu);
    own.folders.insert(own.folders.end(), {folder, topology});
    own.files.insert(own.files.end(), {{topology + "/core_id", number},
                                       {topology + "/physical_package_id", "0\n"},
                                       {topology + "/thread_siblings_list", number},
                                       {topology + "/thread_siblings", as_mask(cpu, cpu)},
                                       {topology + "/core_siblings", as_mask(0, cpus - 1)}});
  }
}

// Programs that list the machine's devices fail without these folders. A sandbox has one interface and shows no disk.
void add_devices(OwnFiles& own) {
  const std::string loopback = "/sys/class/net/lo";
  own.folders.insert(own.folders.end(),
                     {"/sys/block", "/sys/dev", "/sys/dev/block", "/sys/class", "/sys/class/net", loopback});
  own.files.insert(own.files.end(), {{loopback + "/address", "00:00:00:00:00:00\n"},
                                     {loopback + "/flags", "0x9\n"},
                                     {loopback + "/mtu", "65536\n"},
                                     {loopback + "/operstate", "unknown\n"}});
}

// The JVM heeds no limit unless cpuacct and cpuset are mounted too. A sandbox has no cgroup of its own in those
// hierarchies, which would show the host's. So they are mounted first, in a folder that the last mount covers.
CgroupMounts find_cgroup_mounts() {
  std::vector<std::string> joined;
  std::vector<std::string> hidden;
  std::istringstream lines(read_file("/proc/self/cgroup"));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.find(':') + 1;
    const std::string name = line.substr(start, line.find(':', start) - start);
    const auto has = [all = controllers_in(name)](const char* one) { return std::ranges::count(all, one) > 0; };
    if (has("memory") || has("cpu")) {
      joined.push_back(name);
    } else if (has("cpuacct") || has("cpuset")) {
      hidden.push_back(name);
    }
  }
  CgroupMounts mounts{};
  std::size_t count = 0;
  const auto add = [&](const std::string& folder, const std::string& controllers) {
    CgroupMount& mount = mounts.at(count++);
    folder.copy(mount.folder.data(), mount.folder.size() - 1);
    controllers.copy(mount.controllers.data(), mount.controllers.size() - 1);
  };
  if (joined.empty()) {
    add("/sys/fs/cgroup", "");
    return mounts;
  }
  for (const std::string& name : hidden) add(fmt::format("/sys/fs/cgroup/{}/{}", joined.back(), name), name);
  for (const std::string& name : joined) add("/sys/fs/cgroup/" + name, name);
  return mounts;
}

bool mounts_cgroups(const Template& spec) {
  const bool is_quick = (spec.runtime == Runtime::python && spec.zygote) || spec.runtime == Runtime::bash;
  return !is_quick || spec.writable_root != WritableRoot::no || spec.storage != Storage::memory;
}

}  // namespace

CgroupMounts cgroup_mounts_of(const Template& spec) {
  static const CgroupMounts all = find_cgroup_mounts();
  return mounts_cgroups(spec) ? all : CgroupMounts();
}

Environment size_variables(const Template& spec) {
  if (mounts_cgroups(spec)) return {};
  return {{"JAVA_TOOL_OPTIONS", fmt::format("-XX:MaxRAM={}m -XX:ActiveProcessorCount={}",
                                            spec.limits.memory_bytes / kMiB, cpus_of(spec.limits))}};
}

void add_size_files(OwnFiles& own, const Template& spec) {
  const Limits& limits = spec.limits;
  const long cpus = cpus_of(limits);
  const std::string folder = "/sys/devices/system/cpu";
  own.folders.insert(own.folders.end(), {"/sandfleet/proc", "/sys", "/sys/devices", "/sys/devices/system", folder,
                                         "/sys/fs", "/sys/fs/cgroup"});
  const std::string online = cpus == 1 ? "0\n" : fmt::format("0-{}\n", cpus - 1);
  own.files.push_back({folder + "/online", online});
  own.files.push_back({folder + "/present", online});
  // A thread may run on any of the host's CPUs, and allocators index tables of this size by the CPU's number.
  own.files.push_back({folder + "/possible", fmt::format("0-{}\n", ::sysconf(_SC_NPROCESSORS_CONF) - 1)});
  own.files.push_back({kMeminfo.source, meminfo(limits.memory_bytes)});
  own.files.push_back({kCpuinfo.source, cpuinfo(cpus)});
  own.files.push_back({kCpuStatistics.source, cpu_statistics(cpus)});
  if (spec.has_own_system()) own.files.push_back({kOwnFree, std::string(kFreeScript), /*is_executable=*/true});
  if (!mounts_cgroups(spec)) return add_limit_files(own, limits);
  add_topology(own, folder, cpus);
  if (spec.writable_root != WritableRoot::no) add_devices(own);
  const CgroupMounts mounts = cgroup_mounts_of(spec);
  for (const CgroupMount& mount : mounts | std::views::reverse) {  // Each folder comes after the one that holds it.
    const std::string name = mount.controllers.data();
    if (name.empty()) continue;
    own.folders.emplace_back(mount.folder.data());
    if (own.folders.back() != "/sys/fs/cgroup/" + name) continue;
    for (const std::string& controller : controllers_in(name)) {
      if (controller != name) own.links["/sys/fs/cgroup/" + controller] = name;
    }
  }
}

}  // namespace sandfleet
