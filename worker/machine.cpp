#include "worker/machine.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include <cstring>

#include "worker/bases/passed_calls.hpp"
#include "worker/checkpoints/criu.hpp"
#include "worker/cpus/cpu_counts.hpp"

namespace sandfleet {
namespace {

std::string find_obstacle_to_root_user(const Machine& machine) {
  if (::geteuid() != 0) return "the worker is not root";
  if (machine.disks == nullptr) return "the worker can have no disks";
  if (!machine.spare_uids.why_none().empty()) return machine.spare_uids.why_none();
  if (::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 0) return "the worker runs with no_new_privs, under which sudo fails";
  utsname system{};
  ::uname(&system);
  if (::strverscmp(system.release, "5.19") < 0) return "Linux before 5.19 has no overlay of idmapped mounts";
  if (!UniqueFd(::fsopen("overlay", FSOPEN_CLOEXEC))) return "the kernel has no overlayfs";
  return {};
}

}  // namespace

Machine::Machine(Executor event_loop, Clock& time_source, const WorkerSettings& settings, HostUser sandbox_user,
                 DiskStore* store)
    : executor(std::move(event_loop)),
      clock(time_source),
      user(sandbox_user),
      disks(store),
      cgroups(settings.memory_bytes, settings.processes, user.uid),
      why_no_listener(probe_listener()),
      why_no_root_user(find_obstacle_to_root_user(*this)),
      criu(find_criu()) {
  for (const std::string& lack : lacks()) spdlog::warn("{}", lack);
}

std::vector<std::string> Machine::lacks() const {
  const char* with_root = ::geteuid() == 0 ? "" : ". With root, each has its own";
  std::vector<std::string> all;
  if (!spare_uids.why_none().empty()) {
    all.push_back(
        fmt::format("sandboxes share the host uid {} and its quotas of inotify instances and pipe buffers, "
                    "as {}{}",
                    user.uid, spare_uids.why_none(), with_root));
  } else if (!why_no_listener.empty()) {
    all.push_back(
        fmt::format("sandboxes share one quota of inotify instances and watches, as {}{}", why_no_listener, with_root));
  }
  if (!why_no_listener.empty() || !can_pin_threads()) {
    all.push_back(fmt::format("programs that count CPUs with sched_getaffinity see the host's, as {}",
                              why_no_listener.empty() ? "the worker lacks CAP_SYS_NICE" : why_no_listener));
  }
  for (const auto& [name, lack] : template_lacks_) all.push_back(lack);
  return all;
}

void Machine::note_lack(const std::string& template_name, const std::string& lack) {
  if (lack.empty()) {
    template_lacks_.erase(template_name);
  } else if (std::exchange(template_lacks_[template_name], lack) != lack) {
    spdlog::warn("{}", lack);
  }
}

}  // namespace sandfleet
