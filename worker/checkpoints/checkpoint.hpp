// Saves the processes of a sandbox with a writable root, and restores them in new namespaces. docs/architecture.md
// explains the steps. The calls block. They throw CheckpointFailure if the processes are the cause.
#pragma once

#include <memory>
#include <string>

#include "worker/bases/build_sandbox.hpp"
#include "worker/checkpoints/base_files.hpp"
#include "worker/checkpoints/criu.hpp"

namespace sandfleet {

// What the worker notes beside CRIU's files.
struct CheckpointFacts {
  std::string surroundings;       // What the processes rely on in their template, as text.
  std::int64_t memory_bytes = 0;  // What they take once restored.
  // A zygote's fork shares memory with the zygote, free of charge. Restored, it has copies of its own, so its limit is
  // raised by this much.
  std::int64_t unshared_bytes = 0;
  std::vector<BaseFile> base_files;
};

[[nodiscard]] CheckpointFacts read_checkpoint_facts(const std::string& folder);

// Gives the empty folder `to` hard links to a checkpoint's files.
void link_checkpoint(const std::string& from, const std::string& to);

// Writes a checkpoint into the empty `folder`. The sandbox must be frozen, with its supervisor parked, and is left so.
// `init` is a pidfd of its PID 1.
void save_processes(Machine& machine, const Base& base, const Cgroup& cgroup, int init, std::int64_t unshared_bytes,
                    const std::string& folder);

// One restore of a checkpoint, in three steps. No process runs before the last, and they end if this object does first.
class Restore {
 public:
  // Starts CRIU, and makes the sandbox's namespaces. `cgroup` must exist and be empty. `sandbox` needs its ids, and
  // gets its `init`.
  Restore(Machine& machine, const Base& base, const Cgroup& cgroup, const Disk& disk, BuiltSandbox& sandbox,
          const std::string& folder);
  Restore(const Restore&) = delete;
  ~Restore();

  // The sandbox's seccomp listener, if its base has listeners. It must be served during the next step.
  [[nodiscard]] UniqueFd take_listener() { return std::move(listener_); }

  // Restores the processes, and holds them still. The checkpoint is not read after this.
  void load();
  void release();

 private:
  bool has_network_;
  std::unique_ptr<Criu> criu_;
  UniqueFd listener_;
  UniqueFd init_;  // Until the release.
};

}  // namespace sandfleet
