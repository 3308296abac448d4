#include "worker/machine.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "worker/bases/inotify_server.hpp"

namespace sandfleet {

Machine::Machine(Executor event_loop, Clock& time_source, const WorkerSettings& settings, HostUser sandbox_user)
    : executor(std::move(event_loop)),
      clock(time_source),
      user(sandbox_user),
      cgroups(settings.memory_bytes, settings.processes, user.uid),
      why_inotify_is_shared(probe_inotify_server()) {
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
  } else if (!why_inotify_is_shared.empty()) {
    all.push_back(fmt::format("sandboxes share one quota of inotify instances and watches, as {}{}",
                              why_inotify_is_shared, with_root));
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
