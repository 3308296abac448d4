#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/local/cgroup_host.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// One cgroup, in the terms of v1 or v2. Its calls may block on kernel locks, and throw std::system_error.
class Cgroup {
 public:
  explicit Cgroup(CgroupPath path) : path_(std::move(path)) {}

  [[nodiscard]] const CgroupPath& path() const { return path_; }

  void create() const;

  // False while it has processes or children. One that does not exist counts as removed.
  [[nodiscard]] bool try_remove() const;

  void enable_controllers_below() const;

  // Holds for the cgroups made below it too.
  void forbid_swap() const;

  void limit_memory(std::int64_t bytes) const;
  void limit_processes(int count) const;
  void limit_cpu(double cores) const;

  [[nodiscard]] std::int64_t memory_bytes() const;
  [[nodiscard]] int oom_kills() const;

  // The part of `memory_bytes` that is page cache, which the kernel can take back. Files on a tmpfs are not.
  [[nodiscard]] std::int64_t cache_bytes() const;
  void drop_cache() const;

  // The rest of `memory_bytes`, which the kernel cannot take back.
  [[nodiscard]] std::int64_t held_bytes() const;

  // Returns a descriptor that has an event once `memory_bytes` has passed `bytes`: input on v1, and an exceptional
  // condition on v2. From there on v2 also slows down further growth, until the alarm is cleared.
  [[nodiscard]] UniqueFd set_memory_alarm(std::int64_t bytes) const;
  void clear_memory_alarm() const;

  // How many of its threads are running or waiting for a core. It counts no further than `most`.
  [[nodiscard]] int runnable_threads(int most) const;

  // Does the slow part of a first `freeze` ahead of time.
  void prepare_to_freeze() const;

  // On v1 the processes join the freezer only now, so that other sandboxes do not pay for that.
  void begin_freeze() const;
  void await_frozen() const;
  void thaw() const;

  // A freeze does not end a system call that is under way, and a single write can fill the whole memory limit. On v1,
  // `stop_growth` lowers the limit to about what is in use, with kills turned off, so that such a write returns a short
  // count. Call it after `begin_freeze`. On v2 the memory alarm slows the write down instead, and both do nothing.
  void stop_growth(std::int64_t limit_bytes) const;
  void allow_growth(std::int64_t limit_bytes) const;

  // Files that a single-threaded process joins by writing 0 to.
  [[nodiscard]] std::vector<UniqueFd> open_member_files() const;

  // What a spawner needs to create a process here: those files on v1, and the folder on v2.
  [[nodiscard]] std::vector<UniqueFd> open_for_spawner() const;

  // On v2, creating a process in a cgroup takes this right on it, and on its common ancestor with the creator's.
  void let_spawn(uid_t user) const;

 private:
  CgroupPath path_;
};

}  // namespace sandfleet
