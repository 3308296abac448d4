#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "async/condition.hpp"
#include "backends/usage_monitor.hpp"
#include "worker/bases/build_sandbox.hpp"
#include "worker/disks/saved_folder.hpp"
#include "worker/saved_sandboxes.hpp"

namespace sandfleet {

// The host's disk has no room for new work.
class DiskShortage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One sandbox as its worker holds it: its processes, its cgroup and its files. The worker keeps it from the request to
// start it until `remove` has completed, and requests under way share it. Its calls throw std::exception.
class HostedSandbox {
 public:
  HostedSandbox(Machine& machine, SavedSandboxes& saved, std::shared_ptr<Base> base, SandboxId id);

  [[nodiscard]] bool has_disk() const { return disk_ != nullptr; }
  [[nodiscard]] bool has_root() const { return base_->identity().has_root(); }
  [[nodiscard]] std::int64_t idle_bytes() const { return idle_bytes_; }
  // The name of its saved files. Empty unless the sandbox is kept.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_being_removed() const { return removal_.stop_requested(); }
  [[nodiscard]] UsageMonitor& monitor();

  // Returns the daemon's end of the channel, once the guest has spoken on it or ended.
  [[nodiscard]] Task<UniqueFd> start();
  // Gives the guest a new channel, and returns the other end.
  [[nodiscard]] UniqueFd open_channel() const;

  // From now on the sandbox's files outlive it, under `name`. With `restores`, the files that are saved under that name
  // first replace its work folder.
  [[nodiscard]] Task<> keep(std::string name, bool restores);
  // The files are about to be discarded, so they need not be saved.
  void skip_saving() { skips_saving_ = true; }
  // Saves a work folder that is in memory. The sandbox must be frozen.
  [[nodiscard]] Task<> save_files();

  [[nodiscard]] Task<> set_frozen(bool is_frozen);
  [[nodiscard]] Task<int> memory_kills();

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
  [[nodiscard]] Task<> build();
  [[nodiscard]] Task<> run_exclusively(std::function<void()> job);
  void attach_files(const std::string& name, bool restores);
  [[nodiscard]] Task<> freeze();
  [[nodiscard]] Task<> remove_cgroup();

  Machine& machine_;
  SavedSandboxes& saved_;
  std::shared_ptr<Base> base_;
  Cgroup cgroup_;
  BuiltSandbox built_;
  asio::posix::stream_descriptor init_;  // Takes over `built_.init`.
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
  bool may_be_frozen_ = false;
  bool is_busy_ = false;  // A start, or a job on the files, is under way. Others wait for it, and so does `remove`.
  Condition free_;
  std::stop_source removal_;
};

}  // namespace sandfleet
