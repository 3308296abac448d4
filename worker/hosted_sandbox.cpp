#include "worker/hosted_sandbox.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/asio/use_awaitable.hpp>
#include <filesystem>

#include "async/into.hpp"
#include "async/sleep.hpp"
#include "core/at_exit.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "worker/cgroups/cgroup_monitor.hpp"
#include "worker/disks/space.hpp"

namespace sandfleet {

HostedSandbox::HostedSandbox(Machine& machine, SavedSandboxes& saved, std::shared_ptr<Base> base,
                             const std::string& cgroup_name)
    : machine_(machine),
      saved_(saved),
      base_(std::move(base)),
      cgroup_(machine.cgroups.sandboxes().child(cgroup_name)),
      init_(machine.executor) {}

UsageMonitor& HostedSandbox::monitor() {
  if (!monitor_) monitor_ = make_cgroup_monitor(machine_, cgroup_, base_->spec().limits, is_watched_);
  return *monitor_;
}

Task<UniqueFd> HostedSandbox::start(SandboxSource source) {
  const std::shared_ptr<void> turn = co_await await_turn();
  snapshot_ = std::move(source.snapshot);
  if (source.restores_processes) co_await start_restored();
  if (!restore_) co_await build();
  const std::stop_callback on_removal(removal_.get_token(), [this] { kill(); });
  asio::posix::stream_descriptor channel(machine_.executor, open_channel().release());
  if (!restore_) co_await channel.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  // These two do not wait for the kernel's cgroup lock, and cost less than a trip to another thread.
  cgroup_.limit_cpu(base_->spec().limits.cpu);
  idle_bytes_ = snapshot_.empty() ? cgroup_.memory_bytes() : cgroup_.held_bytes();
  co_return UniqueFd(channel.release());
}

Task<> HostedSandbox::build() {
  const Template& spec = base_->spec();
  if (spec.storage != Storage::memory || has_root() || !snapshot_.empty()) {
    std::function<void()> job = [this] { make_disk(); };
    co_await machine_.slow_threads.run(std::move(job));
  }
  co_await build_sandbox(machine_, *base_, cgroup_, disk_.get(), built_, removal_.get_token());
  init_.assign(built_.init.release());
  if (snapshot_.empty()) co_return;
  std::function<void()> job = [this] { restore_archives(); };
  co_await machine_.slow_threads.run(std::move(job));
}

void HostedSandbox::make_disk() {
  const Template& spec = base_->spec();
  DiskStore* disks = saved_.disks();
  if (auto shortage = disks != nullptr ? disks->shortage(DiskUse::placeholder) : std::nullopt)
    throw DiskShortage(*shortage);
  if (!snapshot_.empty() && !saved_.is_in_archive(snapshot_)) {
    disk_ = saved_.copy_disk(snapshot_);
    disk_->mount();
  } else if (disks != nullptr && (spec.storage != Storage::memory || has_root())) {
    disk_ = disks->create(spec.limits.on_disk_bytes, spec.limits.files);
  } else if (spec.storage == Storage::disk) {
    throw std::runtime_error(saved_.why_no_disks());
  }
}

void HostedSandbox::restore_archives() {
  const auto restore = [this](const char* place, const std::string& archive) {
    SandboxFolder(init_.native_handle(), place).restore(archive, cgroup_.open_member_files());
  };
  if (saved_.is_in_archive(snapshot_)) restore("cwd", SavedSandboxes::archive_of(snapshot_));
  if (const std::string tmp = SavedSandboxes::tmp_archive_of(snapshot_); std::filesystem::exists(tmp))
    restore("root/tmp", tmp);
}

UniqueFd HostedSandbox::open_channel() const {
  SocketPair ends = make_socket_pair(SOCK_STREAM);
  const std::byte message{};
  const int theirs = ends.theirs.get();
  // If the guest is gone, the daemon finds the channel closed.
  send_with_descriptors(built_.socket.get(), std::span(&message, 1), std::span(&theirs, 1), MSG_DONTWAIT);
  return std::move(ends.ours);
}

// A socket stays in the network namespace that its thread was in when it was made.
UniqueFd HostedSandbox::make_socket(bool is_ipv6) {
  static const UniqueFd own_network = open_file("/proc/self/ns/net", O_RDONLY);
  checked(::setns(own_network.get(), CLONE_NEWNET), "finding the way back to the worker's network");
  checked(::setns(init_.native_handle(), CLONE_NEWNET), "entering the sandbox's network");
  const AtExit leave([] {
    if (::setns(own_network.get(), CLONE_NEWNET) < 0) std::abort();
  });
  return UniqueFd(checked(::socket(is_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
}

std::string HostedSandbox::why_too_small(const OwnSize& size) const {
  const Limits& usual = base_->spec().limits;
  const Limits next = size.applied_to(usual);
  if (!disk_ && next.disk_bytes != usual.disk_bytes)
    return "disk_mib: its files are in memory, where it has the template's";
  // On cgroup v2, a limit below what is held would kill. A restore under way still has CRIU in the cgroup.
  const std::int64_t held_bytes = restore_ ? restored_.bytes : cgroup_.held_bytes();
  const std::int64_t next_bytes = next.memory_bytes + unshared_bytes_;
  if (next_bytes >= limit_bytes() || next_bytes >= held_bytes + kMiB) return {};
  return fmt::format("memory_mib: the sandbox already holds {} MiB", held_bytes / kMiB);
}

Task<std::string> HostedSandbox::resize(OwnSize size) {
  const std::shared_ptr<void> turn = co_await await_turn();
  std::string refusal;
  std::function<void()> job = [&] {
    refusal = why_too_small(size);
    if (!refusal.empty()) return;
    const Limits next = size.applied_to(base_->spec().limits);
    if (!restore_) cgroup_.limit_memory(next.memory_bytes + unshared_bytes_);
    cgroup_.limit_cpu(next.cpu);
    if (disk_) disk_->set_cap(size.disk_bytes);
  };
  co_await machine_.slow_threads.run(std::move(job));
  if (refusal.empty()) size_ = size;
  co_return refusal;
}

Task<SandboxUsage> HostedSandbox::usage() {
  const std::string work_folder = fmt::format("/proc/{}/cwd", pid_of(init_.native_handle()));
  SandboxUsage usage;
  std::function<void()> job = [&] {
    usage = {cgroup_.cpu_time(), cgroup_.held_bytes(), cgroup_.cache_bytes(), space_at(work_folder).used};
  };
  co_await machine_.slow_threads.run(std::move(job));
  co_return usage;
}

Task<> HostedSandbox::await_free() {
  while (is_busy_) co_await free_.wait();
}

Task<std::shared_ptr<void>> HostedSandbox::await_turn() {
  while (is_busy_) co_await free_.wait();
  is_busy_ = true;
  co_return std::shared_ptr<void>(this, [self = shared_from_this()](void* /*same*/) {
    self->is_busy_ = false;
    self->free_.notify();
  });
}

Task<> HostedSandbox::run_exclusively(std::function<void()> job) {
  const std::shared_ptr<void> turn = co_await await_turn();
  co_await machine_.slow_threads.run(std::move(job));
}

Task<> HostedSandbox::keep(std::string name, bool restores, HostedVolumes& volumes, std::vector<VolumeMount> mounts) {
  if (is_being_removed()) throw std::runtime_error("the sandbox has ended");
  if (!mounts.empty() && !has_root()) throw std::runtime_error("volumes need a sandbox with a writable root");
  const std::shared_ptr<void> turn = co_await await_turn();
  std::function<void()> attach = [&] { attach_files(name, restores); };
  co_await machine_.slow_threads.run(std::move(attach));
  name_ = std::move(name);  // The sandbox holds those files now, also if a later step fails.
  if (!mounts.empty()) co_await attach_volumes(volumes, std::move(mounts));
  std::function<void()> release = [this] { release_processes(); };
  if (restore_) co_await machine_.slow_threads.run(std::move(release));
}

Task<> HostedSandbox::attach_volumes(HostedVolumes& volumes, std::vector<VolumeMount> mounts) {
  std::vector<std::string> folders;
  std::function<void()> job = [&] {
    for (const VolumeMount& mount : mounts) {
      const HostedVolumes::Mounted mounted = volumes.mount(mount.id, built_.user_namespace.get());
      volume_uses_.push_back(mounted.use);
      add_mount(init_.native_handle(), mounted.mount, mount.path);
      folders.push_back(volumes.folder_of(mount.id));
    }
  };
  co_await machine_.slow_threads.run(std::move(job));
  *built_.volume_folders = std::move(folders);
}

void HostedSandbox::attach_files(const std::string& name, bool restores) {
  const std::string archive = SavedSandboxes::archive_of(name);
  const bool replaces = restores && !snapshot_.empty();
  if (restores && !replaces && !saved_.is_in_archive(name)) {
    std::unique_ptr<Disk> saved = saved_.open_disk(name);
    replace_disk(machine_, built_, init_.native_handle(), base_->spec(), *saved);
    disk_ = std::move(saved);
    disk_->set_cap(size_.disk_bytes);
    std::filesystem::remove(archive);
    return;
  }
  if (auto shortage = disk_ && !replaces ? saved_.disks()->shortage() : std::nullopt) throw DiskShortage(*shortage);
  if (restores && !replaces) SandboxFolder(init_.native_handle()).restore(archive, cgroup_.open_member_files());
  if (!disk_) {
    folder_.emplace(init_.native_handle());
    if (replaces) folder_->save(archive);
    if (replaces && saved_.disks() != nullptr) saved_.disks()->remove(name);
    return;
  }
  // The files came from an archive, which goes only once the disk has them for good.
  if (saved_.is_in_archive(snapshot_.empty() ? name : snapshot_)) disk_->sync();
  disk_->keep_as(name, replaces);
  if (restores) std::filesystem::remove(archive);
}

Task<> HostedSandbox::save_files() {
  if (name_.empty() || disk_ || skips_saving_) co_return;
  std::function<void()> job = [this, archive = SavedSandboxes::archive_of(name_)] {
    if (folder_) folder_->save(archive);
  };
  try {
    co_await run_exclusively(std::move(job));
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOSPC || error.code().value() == EDQUOT) throw DiskShortage(error.what());
    throw;
  }
}

Task<> HostedSandbox::set_frozen(bool is_frozen) {
  while (is_held_) co_await changed_.wait();
  if (is_frozen ? is_being_removed() : !may_be_frozen_ && !is_braked_) co_return;
  may_be_frozen_ = is_frozen;
  is_braked_ = false;
  Task<> change = is_frozen ? freeze() : machine_.threads.run([this] { cgroup_.thaw(); });
  co_await std::move(change);
  // A removal that began meanwhile may have thawed too early.
  if (is_frozen && is_being_removed()) cgroup_.thaw();
}

// CRIU must be able to thaw a sandbox that it is saving, which is then stopped in any case.
void HostedSandbox::brake() try {
  if (is_busy_ || is_being_removed() || is_killed_) return;
  is_braked_ = true;
  cgroup_.begin_prepared_freeze();
} catch (const std::system_error& error) {
  spdlog::warn("a sandbox that grows has not stopped: {}", error.what());
}

void HostedSandbox::release_brake() {
  if (std::exchange(is_braked_, false) && !may_be_frozen_ && !is_held_) cgroup_.thaw();
}

// The freeze begins on `threads`, so that it does not queue behind slow work: a watched sandbox may be growing into
// memory that belongs to others.
Task<> HostedSandbox::freeze() {
  const bool is_watched = *is_watched_;
  std::function<void()> begin = [&] {
    cgroup_.begin_freeze();
    if (is_watched) cgroup_.stop_growth(limit_bytes());
  };
  std::function<void()> wait = [this] { cgroup_.await_frozen(); };
  std::exception_ptr failure;
  try {
    co_await machine_.threads.run(std::move(begin));
    co_await machine_.freeze_threads.run(std::move(wait));
  } catch (const std::system_error&) {
    failure = std::current_exception();
  }
  std::function<void()> restore = [&] { cgroup_.allow_growth(limit_bytes()); };
  if (is_watched) co_await machine_.threads.run(std::move(restore));
  if (failure) std::rethrow_exception(failure);
}

Task<int> HostedSandbox::memory_kills() {
  int kills = 0;
  std::function<void()> job = [&] { kills = cgroup_.oom_kills(); };
  co_await machine_.threads.run(std::move(job));
  co_return kills;
}

void HostedSandbox::kill() {
  is_killed_ = true;
  if (!is_held_) kill_through_pidfd(init_.native_handle());  // CRIU would wait long for a process that dies under it.
  if (!is_busy_) parked_.reset();                            // The daemon learns of the end from the channel.
  changed_.notify();
}

// The kernel lets a PID 1 finish only after every other process of its namespace.
Task<> HostedSandbox::await_end() {
  do {
    while (is_checkpointed_ && !is_killed_) co_await changed_.wait();
    boost::system::error_code has_no_process;
    co_await init_.async_wait(asio::posix::stream_descriptor::wait_read, into(has_no_process));
  } while (is_checkpointed_ && !is_killed_);
}

Task<> HostedSandbox::remove() {
  removal_.request_stop();
  while (is_busy_) co_await free_.wait();
  kill();
  std::function<void()> end_criu = [this] { restore_.reset(); };
  if (restore_) co_await run_exclusively(std::move(end_criu));
  try {
    co_await set_frozen(false);  // On cgroup v1, a frozen process dies only once thawed.
  } catch (const std::system_error& error) {
    spdlog::warn("cannot thaw a sandbox: {}", error.what());
  }
  co_await await_end();
  if (folder_) folder_bytes_ = folder_->memory_bytes();
  if (disk_ || folder_) co_await put_files_away();
  co_await remove_cgroup();
  if (has_unsaved_files()) base_.reset();  // The base need not wait with the files.
}

Task<> HostedSandbox::put_files_away() {
  try {
    co_await save_files();
    save_error_.clear();
    has_unsaved_files_ = false;
  } catch (const std::exception& error) {
    const bool is_first = save_error_.empty();
    save_error_ = fmt::format("cannot save the files of the sandbox {}: {}", name_, error.what());
    if (is_first) spdlog::error("{}", save_error_);
    // Files that have waited for room are not given up for any other failure, which may pass as well.
    const bool lacks_room = dynamic_cast<const DiskShortage*>(&error) != nullptr;
    has_unsaved_files_ = !skips_saving_ && (has_unsaved_files_ || lacks_room);
  }
  if (has_unsaved_files_) co_return;
  std::function<void()> release = [this] {
    folder_.reset();
    disk_.reset();
    built_.root.reset();
  };
  co_await run_exclusively(std::move(release));
}

Task<> HostedSandbox::remove_cgroup() {
  constexpr Duration kLongestPause = std::chrono::seconds(5);
  bool is_gone = false;
  const std::function<void()> job = [&] { is_gone = cgroup_.try_remove(); };
  for (Duration pause = std::chrono::milliseconds(1);; pause = std::min<Duration>(2 * pause, kLongestPause)) {
    co_await machine_.threads.run(job);
    if (is_gone) break;
    if (pause == kLongestPause) spdlog::warn("the cgroup {} is still in use", cgroup_.path().memory);
    co_await sleep(machine_.clock, pause);
  }
}

}  // namespace sandfleet
