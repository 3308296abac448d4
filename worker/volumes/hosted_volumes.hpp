#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "async/condition.hpp"
#include "worker/machine.hpp"
#include "worker/saved_sandboxes.hpp"

namespace sandfleet {

// The volumes of one worker. Each is a kept disk, whose work folder has the volume's files, with owners from 0 to
// 65535. The disk is mounted once, from its first use until its deletion, its failure or the worker's end. Sandboxes
// and file servers get idmapped copies of that mount, so they see one another's writes at once, whatever their host
// ids.
//
// Holdings owns this object. Its calls throw std::exception.
class HostedVolumes {
 public:
  explicit HostedVolumes(SavedSandboxes& saved) : saved_(saved) {}

  struct Mounted {
    UniqueFd mount;             // Detached.
    std::shared_ptr<void> use;  // Keep it for as long as the mount.
  };

  // These four block, and may come from any thread.
  void create(const std::string& name, std::int64_t bytes, int files);
  // The mount's owners are as the user namespace maps them.
  [[nodiscard]] Mounted mount(const std::string& name, int user_namespace);
  // The volume's files, as the worker sees them. A sandbox controls all that is below, so open only the folder itself.
  [[nodiscard]] std::string folder_of(const std::string& name);
  // Deletes the saved files of that name, which need not be a volume's. Its mounts stay usable until they are dropped.
  void discard(const std::string& name);

  // Starts a file server for the volume, and returns the daemon's end of its channel.
  [[nodiscard]] Task<UniqueFd> serve(Machine& machine, std::string name);
  // A disk that has lost a write on a full host is read-only until it is mounted anew. This does that, unless a sandbox
  // has the volume.
  [[nodiscard]] Task<> remount_if_failed(Machine& machine, std::string name);
  // Kills the file servers of that volume, or all of them without a name, and completes when they are gone.
  [[nodiscard]] Task<> end_file_servers(std::string name);

 private:
  struct FileServer {
    std::string volume;
    UniqueFd process;  // A pidfd. Not set while the server is being started.
    bool is_killed = false;
  };

  struct OpenDisk {
    std::unique_ptr<Disk> disk;
    std::shared_ptr<void> use = std::make_shared<bool>();  // Each mount has a copy.
  };

  [[nodiscard]] OpenDisk& disk_of(const std::string& name);
  [[nodiscard]] Cgroup new_server_cgroup();
  [[nodiscard]] Task<> run_file_server(Machine& machine, std::list<FileServer>::iterator server, UniqueFd channel);

  SavedSandboxes& saved_;
  std::mutex mutex_;  // For `disks_` and `cgroups_`.
  std::map<std::string, OpenDisk> disks_;
  // The file servers' own. The scheduler does not count them, so they must not take from the sandboxes' memory.
  std::optional<CgroupTree> cgroups_;
  std::list<FileServer> servers_;
  std::int64_t started_servers_ = 0;
  Condition servers_changed_;
};

}  // namespace sandfleet
