#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "async/clock.hpp"
#include "async/thread_pool.hpp"
#include "worker/bases/idmapped_mounts.hpp"
#include "worker/bases/spare_uids.hpp"
#include "worker/cgroups/cgroup_tree.hpp"
#include "worker/disks/disk_store.hpp"
#include "worker/protocol/settings.hpp"

namespace sandfleet {

// The state that a worker's bases, sandboxes and monitors share. The worker makes it for its first daemon, and keeps
// it to its end.
struct Machine {
  Machine(Executor event_loop, Clock& time_source, const WorkerSettings& settings, HostUser sandbox_user,
          DiskStore* store);

  // What the sandboxes lack on this host, each as a sentence with its remedy.
  [[nodiscard]] std::vector<std::string> lacks() const;
  // Records, and logs once, what the sandboxes of one template lack. `lack` is empty if they lack nothing.
  void note_lack(const std::string& template_name, const std::string& lack);

  Executor executor;
  Clock& clock;
  HostUser user;                    // Who new bases run as, and who their sandboxes are in a template's mounts.
  std::optional<DaemonIds> daemon;  // Set while the daemon has fewer rights than the worker.
  DiskStore* disks;                 // Null if the worker can have none.
  CgroupTree cgroups;
  SpareUids spare_uids;
  IdmappedMounts mounts;
  std::string why_no_listener;   // Empty if the worker can answer sandboxes' passed calls.
  std::string why_no_root_user;  // Empty if sandboxes can have a writable root, at least on an image.
  std::string criu;              // The path of CRIU. Empty if the host has none.
  // Cgroup calls queue on one kernel lock, so more threads would not help. A base dies with the thread that launched
  // it, so these threads must last as long as the worker.
  ThreadPool threads{2};
  ThreadPool slow_threads{8};    // For disks and archives, whose jobs may take seconds.
  ThreadPool criu_threads{4};    // For saving and restoring processes.
  ThreadPool freeze_threads{2};  // For waiting until a freeze is complete.
  ThreadPool watch_threads{32};  // For setting memory watches, which mostly wait, and must not hold up a freeze.

 private:
  std::map<std::string, std::string> template_lacks_;
};

}  // namespace sandfleet
