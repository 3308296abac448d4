#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "async/condition.hpp"
#include "backends/usage_monitor.hpp"
#include "core/own_size.hpp"
#include "core/volume.hpp"
#include "worker/bases/build_sandbox.hpp"
#include "worker/checkpoints/checkpoint.hpp"
#include "worker/checkpoints/parking.hpp"
#include "worker/disks/saved_folder.hpp"
#include "worker/saved_sandboxes.hpp"
#include "worker/volumes/hosted_volumes.hpp"

namespace sandfleet {

// The host's disk has no room for new work.
class DiskShortage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What a new sandbox starts from.
struct SandboxSource {
  std::string snapshot;  // The name of saved files. Empty for the template alone.
  bool restores_processes = false;
};

// One sandbox as its worker holds it: its processes, its cgroup and its files. The worker keeps it from the request to
// start it until `remove` has completed, and requests under way share it. Its calls throw std::exception.
//
// A *checkpointed* sandbox has no processes until it is woken, but has not ended. Its channel stays open meanwhile.
class HostedSandbox : public std::enable_shared_from_this<HostedSandbox> {
 public:
  HostedSandbox(Machine& machine, SavedSandboxes& saved, std::shared_ptr<Base> base, const std::string& cgroup_name);

  [[nodiscard]] const std::shared_ptr<Base>& base() const { return base_; }
  // Whether its processes came from its snapshot. They are then held still until `keep`.
  [[nodiscard]] const KeptMemory& restored() const { return restored_; }
  // As in CheckpointFacts. 0 until its processes have been restored.
  [[nodiscard]] std::int64_t unshared_bytes() const { return unshared_bytes_; }
  // What its processes took when they were saved. 0 unless it is checkpointed.
  [[nodiscard]] std::int64_t checkpoint_bytes() const { return is_checkpointed_ ? checkpoint_bytes_ : 0; }
  [[nodiscard]] bool has_disk() const { return disk_ != nullptr; }
  [[nodiscard]] bool has_root() const { return base_->identity().has_root(); }
  [[nodiscard]] bool has_volumes() const { return !built_.volume_folders->empty(); }
  [[nodiscard]] std::int64_t idle_bytes() const { return idle_bytes_; }
  // The name of its saved files. Empty unless the sandbox is kept.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_being_removed() const { return removal_.stop_requested(); }
  [[nodiscard]] UsageMonitor& monitor();

  // Returns the daemon's end of the channel, once the guest has spoken on it or ended. A restored guest has yet to
  // speak.
  [[nodiscard]] Task<UniqueFd> start(SandboxSource source);
  // Gives the guest a new channel, and returns the other end.
  [[nodiscard]] UniqueFd open_channel() const;
  // A TCP socket in the sandbox's network, not yet connected. It takes a worker with root.
  [[nodiscard]] UniqueFd make_socket(bool is_ipv6);

  // From now on the sandbox's files outlive it, under `name`. With `restores`, the files that are saved under that name
  // first replace its work folder. A sandbox that started from a snapshot replaces those files instead. Then it gets
  // its `mounts`, which need a writable root.
  [[nodiscard]] Task<> keep(std::string name, bool restores, HostedVolumes& volumes, std::vector<VolumeMount> mounts);
  // The files are about to be discarded, so they need not be saved.
  void skip_saving() { skips_saving_ = true; }
  // Saves a work folder that is in memory. The sandbox must be frozen.
  [[nodiscard]] Task<> save_files();

  // `why_no_checkpoints` is empty if this host can save processes. Throws CheckpointFailure if they are required and
  // cannot be saved.
  [[nodiscard]] Task<KeptMemory> snapshot(SnapshotOrder order, std::string why_no_checkpoints);
  // Saves the processes beside the files, and frees their memory. After a failure they run on.
  [[nodiscard]] Task<> checkpoint();
  // After a failure the sandbox has ended, and its saved files still have the checkpoint.
  [[nodiscard]] Task<> wake();
  // Waits until none of these three, and no other job on the files, is under way.
  [[nodiscard]] Task<> await_free();

  [[nodiscard]] Task<> set_frozen(bool is_frozen);
  // A *brake* is a freeze that the worker applies by itself, to a watched sandbox that grows. It begins at once.
  void brake();
  void release_brake();
  [[nodiscard]] Task<int> memory_kills();
  [[nodiscard]] Task<SandboxUsage> usage();
  // Returns why the sandbox cannot have that size, or an empty string.
  [[nodiscard]] Task<std::string> resize(OwnSize size);

  void kill();
  [[nodiscard]] Task<> await_end();
  // Kills the sandbox, saves its files if it is kept, and frees the rest. Call it once. It never throws.
  [[nodiscard]] Task<> remove();
  // Whether the sandbox is removed but for files in memory, for which the host's disk had no room.
  [[nodiscard]] bool has_unsaved_files() const { return has_unsaved_files_; }
  [[nodiscard]] std::int64_t unsaved_bytes() const { return has_unsaved_files_ ? folder_bytes_ : 0; }
  // Saves the files if they are to be kept, and frees them. `remove` calls it, and it can be repeated while
  // `has_unsaved_files`. It never throws.
  [[nodiscard]] Task<> put_files_away();

  [[nodiscard]] std::string memory_kills_file() const { return cgroup_.oom_kills_file(); }
  // Why the last save of a removed sandbox failed. Empty if it did not.
  [[nodiscard]] const std::string& save_error() const { return save_error_; }

 private:
  // Other jobs wait until the result is dropped.
  [[nodiscard]] Task<std::shared_ptr<void>> await_turn();
  [[nodiscard]] Task<> run_exclusively(std::function<void()> job);
  [[nodiscard]] std::int64_t limit_bytes() const {
    return size_.applied_to(base_->spec().limits).memory_bytes + unshared_bytes_;
  }
  [[nodiscard]] std::string why_too_small(const OwnSize& size) const;
  [[nodiscard]] Task<> build();
  void make_disk();
  void restore_archives();
  void attach_files(const std::string& name, bool restores);
  [[nodiscard]] Task<> attach_volumes(HostedVolumes& volumes, std::vector<VolumeMount> mounts);
  [[nodiscard]] Task<> freeze();
  [[nodiscard]] Task<> remove_cgroup();

  // Snapshots and checkpoints: hosted_snapshots.cpp.
  [[nodiscard]] Task<> start_restored();
  [[nodiscard]] Task<> load_processes(std::string checkpoint);
  void release_processes();
  [[nodiscard]] Task<> park();
  static Task<> await_parked(std::shared_ptr<HostedSandbox> self);
  [[nodiscard]] Task<> go_on();
  void end_hold();
  [[nodiscard]] Task<> run_frozen(ThreadPool& threads, std::function<void()> job);
  void save_processes_on(Disk& disk);
  [[nodiscard]] std::unique_ptr<Disk> copy_files(const std::string& name);

  Machine& machine_;
  SavedSandboxes& saved_;
  std::shared_ptr<Base> base_;
  OwnSize size_;
  Cgroup cgroup_;
  BuiltSandbox built_;
  std::vector<std::shared_ptr<void>> volume_uses_;  // As in HostedVolumes::Mounted.
  asio::posix::stream_descriptor init_;             // Takes over `built_.init`.
  std::unique_ptr<Disk> disk_;
  std::optional<SandboxFolder> folder_;  // For a kept sandbox without a disk.
  std::int64_t folder_bytes_ = 0;        // What `folder_` held when the processes ended.
  std::string save_error_;
  std::string name_;
  bool skips_saving_ = false;
  bool has_unsaved_files_ = false;
  std::int64_t idle_bytes_ = 0;
  std::shared_ptr<UsageMonitor> monitor_;
  std::shared_ptr<bool> is_watched_ = std::make_shared<bool>(false);
  std::string snapshot_;  // The one that it started from.
  KeptMemory restored_;
  std::unique_ptr<Restore> restore_;  // While restored processes are held still.
  std::int64_t unshared_bytes_ = 0;
  std::int64_t checkpoint_bytes_ = 0;
  std::optional<ParkedSupervisor> parked_;
  bool is_parking_ = false;  // The supervisor has been asked to park, and has not answered.
  bool is_parking_awaited_ = false;
  bool is_checkpointed_ = false;
  bool is_killed_ = false;
  bool is_held_ = false;  // A snapshot or a checkpoint has the freezer, from `park` or `run_frozen` to `go_on`.
  Condition changed_;     // For the six members above.
  bool is_braked_ = false;
  bool may_be_frozen_ = false;
  bool is_busy_ = false;  // A start, or a job on the files, is under way. Others wait for it, and so does `remove`.
  Condition free_;
  std::stop_source removal_;
};

}  // namespace sandfleet
