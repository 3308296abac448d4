#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/time.hpp"
#include "os/unique_fd.hpp"
#include "worker/cgroups/cgroup_host.hpp"

namespace sandfleet {

// The operations on one cgroup, for both v1 and v2. The object only names the cgroup: it can be copied, and destroying
// it leaves the cgroup. Calls may block on kernel locks, so keep them off the event loop. They throw std::system_error.
class Cgroup {
 public:
  explicit Cgroup(CgroupPath path) : path_(std::move(path)) {}

  [[nodiscard]] const CgroupPath& path() const { return path_; }

  // Keeps the cgroup's folders open in this object, its copies and its children. That spares their calls the walk down
  // the host's hierarchy.
  void keep_open();
  [[nodiscard]] Cgroup child(const std::string& name) const;

  void create() const;

  // Returns false while the cgroup has processes or children. A cgroup that does not exist counts as removed.
  [[nodiscard]] bool try_remove() const;

  void enable_controllers_below() const;

  // Also applies to the cgroups that are made below this one.
  void forbid_swap() const;

  void limit_memory(std::int64_t bytes) const;
  void limit_processes(int count) const;
  void limit_cpu(double cores) const;

  [[nodiscard]] std::int64_t memory_bytes() const;
  [[nodiscard]] int oom_kills() const;
  [[nodiscard]] std::string oom_kills_file() const;

  // The part of `memory_bytes` that is page cache, which the kernel can take back. Files on a tmpfs do not count.
  [[nodiscard]] std::int64_t cache_bytes() const;
  void drop_cache() const;

  // The rest of `memory_bytes`, which the kernel cannot take back.
  [[nodiscard]] std::int64_t held_bytes() const;

  // Returns a descriptor that signals once `memory_bytes` has passed `bytes`: by becoming readable on v1, and by an
  // exceptional condition on v2. Past that point, v2 also throttles growth until the alarm is cleared.
  [[nodiscard]] UniqueFd set_memory_alarm(std::int64_t bytes) const;
  void clear_memory_alarm() const;

  // The ids that the cgroup's threads have on the host.
  [[nodiscard]] std::vector<pid_t> threads() const;
  [[nodiscard]] std::vector<pid_t> processes() const;

  // Added up from the processes, as on v1 the cgroup may have no count of its own.
  [[nodiscard]] Duration cpu_time() const;

  // How many of the cgroup's threads are running or waiting for a core, counted up to `most`.
  [[nodiscard]] int runnable_threads(int most) const;

  // Has processes join the v1 freezer with the other hierarchies, and not at the first freeze. A worker without root
  // needs this for processes of another uid, which it may not move.
  void create_freezer() const;

  // Does the slow part of the first `begin_freeze` ahead of time.
  void prepare_to_freeze() const;

  // On v1 the processes join the freezer hierarchy only now, so that sandboxes which are never frozen avoid that cost.
  void begin_freeze() const;
  void await_frozen() const;
  void thaw() const;
  // `begin_freeze` after `prepare_to_freeze`. It is quick enough for the event loop.
  void begin_prepared_freeze() const;

  // Sends SIGKILL to every process, so that none that is frozen runs again.
  void kill_all() const;

  // A freeze does not end a system call that is under way, and a single write can fill the whole memory limit. On v1,
  // `stop_growth` lowers the limit to about what is in use, with kills turned off, so that such a write returns a short
  // count. Call it after `begin_freeze`. On v2 the memory alarm slows the write down instead, and both do nothing.
  void stop_growth(std::int64_t limit_bytes) const;
  void allow_growth(std::int64_t limit_bytes) const;

  // The files to which a single-threaded process writes 0 in order to join the cgroup.
  [[nodiscard]] std::vector<UniqueFd> open_member_files() const;

  // What a spawner needs to create a process in the cgroup: the member files on v1, and the folder on v2.
  [[nodiscard]] std::vector<UniqueFd> open_for_spawner() const;

  // Lets `user` write to cgroup.procs. On v2, creating a process in a cgroup needs that right on the cgroup, and on its
  // common ancestor with the creator's cgroup.
  void let_spawn(uid_t user) const;

 private:
  struct OpenFolder {
    std::string path;  // With a final slash.
    UniqueFd descriptor;
  };

  // The folder and the rest of `path`, as openat takes them.
  [[nodiscard]] std::pair<int, const char*> shorten(const std::string& path) const;
  [[nodiscard]] UniqueFd open(const std::string& path, int flags) const;
  [[nodiscard]] bool has(const std::string& folder, const char* file) const;
  void set(const std::string& folder, const char* file, std::string_view value) const;

  CgroupPath path_;
  std::shared_ptr<const std::vector<OpenFolder>> open_folders_;
};

}  // namespace sandfleet
