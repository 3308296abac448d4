#include "worker/hosted_sandbox.hpp"

#include <fcntl.h>
#include <fmt/format.h>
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

namespace sandfleet {

HostedSandbox::HostedSandbox(Machine& machine, SavedSandboxes& saved, std::shared_ptr<Base> base, SandboxId id)
    : machine_(machine),
      saved_(saved),
      base_(std::move(base)),
      cgroup_(machine.cgroups.sandboxes().child(std::to_string(id))),
      init_(machine.executor) {}

UsageMonitor& HostedSandbox::monitor() {
  if (!monitor_) monitor_ = make_cgroup_monitor(machine_, cgroup_, base_->spec().limits.cpu, is_watched_);
  return *monitor_;
}

Task<UniqueFd> HostedSandbox::start() {
  is_busy_ = true;
  const AtExit done([this] {
    is_busy_ = false;
    free_.notify();
  });
  co_await build();
  const std::stop_callback on_removal(removal_.get_token(), [this] { kill(); });
  asio::posix::stream_descriptor channel(machine_.executor, open_channel().release());
  co_await channel.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  // These two do not wait for the kernel's cgroup lock, and cost less than a trip to another thread.
  cgroup_.limit_cpu(base_->spec().limits.cpu);
  idle_bytes_ = cgroup_.memory_bytes();
  co_return UniqueFd(channel.release());
}

Task<> HostedSandbox::build() {
  const Template& spec = base_->spec();
  DiskStore* disks = spec.storage == Storage::memory && !base_->identity().has_root() ? nullptr : saved_.disks();
  if (disks == nullptr && spec.storage == Storage::disk) throw std::runtime_error(saved_.why_no_disks());
  if (disks != nullptr) {
    if (auto shortage = disks->shortage(DiskUse::placeholder)) throw DiskShortage(*shortage);
    std::function<void()> job = [&] { disk_ = disks->create(spec.limits.on_disk_bytes, spec.limits.files); };
    co_await machine_.slow_threads.run(std::move(job));
  }
  co_await build_sandbox(machine_, *base_, cgroup_, disk_.get(), built_, removal_.get_token());
  init_.assign(built_.init.release());
}

UniqueFd HostedSandbox::open_channel() const {
  SocketPair ends = make_socket_pair(SOCK_STREAM);
  const std::byte message{};
  const int theirs = ends.theirs.get();
  // If the guest is gone, the daemon finds the channel closed.
  send_with_descriptors(built_.socket.get(), std::span(&message, 1), std::span(&theirs, 1), MSG_DONTWAIT);
  return std::move(ends.ours);
}

Task<> HostedSandbox::run_exclusively(std::function<void()> job) {
  while (is_busy_) co_await free_.wait();
  is_busy_ = true;
  const AtExit done([this] {
    is_busy_ = false;
    free_.notify();
  });
  co_await machine_.slow_threads.run(std::move(job));
}

Task<> HostedSandbox::keep(std::string name, bool restores) {
  if (is_being_removed()) throw std::runtime_error("the sandbox has ended");
  std::function<void()> job = [&] { attach_files(name, restores); };
  co_await run_exclusively(std::move(job));
  name_ = std::move(name);
}

void HostedSandbox::attach_files(const std::string& name, bool restores) {
  // An archive beside a disk is older: a crash came between the move to the disk and the archive's removal.
  const bool is_on_disk = saved_.disks() != nullptr && saved_.disks()->is_kept(name);
  if (restores && (is_on_disk || !SavedSandboxes::has_archive(name))) {
    std::unique_ptr<Disk> saved = saved_.open_disk(name);
    replace_disk(machine_, built_, init_.native_handle(), base_->spec(), *saved);
    disk_ = std::move(saved);
    std::filesystem::remove(SavedSandboxes::archive_of(name));
    return;
  }
  if (auto shortage = disk_ ? saved_.disks()->shortage() : std::nullopt) throw DiskShortage(*shortage);
  if (restores)
    SandboxFolder(init_.native_handle()).restore(SavedSandboxes::archive_of(name), cgroup_.open_member_files());
  if (!disk_) {
    folder_.emplace(init_.native_handle());
    return;
  }
  // The template has gained a disk since the files were saved. The archive goes only once the disk has them for good.
  if (restores) checked(::syncfs(open_file(disk_->top(), O_RDONLY).get()), "syncing the restored files");
  disk_->keep_as(name);
  if (restores) std::filesystem::remove(SavedSandboxes::archive_of(name));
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
  if (is_frozen ? is_being_removed() : !may_be_frozen_) co_return;
  may_be_frozen_ = is_frozen;
  Task<> change = is_frozen ? freeze() : machine_.threads.run([this] { cgroup_.thaw(); });
  co_await std::move(change);
  // A removal that began meanwhile may have thawed too early.
  if (is_frozen && is_being_removed()) cgroup_.thaw();
}

// The freeze begins on `threads`, so that it does not queue behind slow work: a watched sandbox may be growing into
// memory that belongs to others.
Task<> HostedSandbox::freeze() {
  const bool is_watched = *is_watched_;
  const std::int64_t limit_bytes = base_->spec().limits.memory_bytes;
  std::function<void()> begin = [&] {
    cgroup_.begin_freeze();
    if (is_watched) cgroup_.stop_growth(limit_bytes);
  };
  std::function<void()> wait = [this] { cgroup_.await_frozen(); };
  std::exception_ptr failure;
  try {
    co_await machine_.threads.run(std::move(begin));
    co_await machine_.freeze_threads.run(std::move(wait));
  } catch (const std::system_error&) {
    failure = std::current_exception();
  }
  std::function<void()> restore = [&] { cgroup_.allow_growth(limit_bytes); };
  if (is_watched) co_await machine_.threads.run(std::move(restore));
  if (failure) std::rethrow_exception(failure);
}

Task<int> HostedSandbox::memory_kills() {
  int kills = 0;
  std::function<void()> job = [&] { kills = cgroup_.oom_kills(); };
  co_await machine_.threads.run(std::move(job));
  co_return kills;
}

void HostedSandbox::kill() { kill_through_pidfd(init_.native_handle()); }

// The kernel lets a PID 1 finish only after every other process of its namespace.
Task<> HostedSandbox::await_end() {
  boost::system::error_code never_started;
  co_await init_.async_wait(asio::posix::stream_descriptor::wait_read, into(never_started));
}

Task<> HostedSandbox::remove() {
  removal_.request_stop();
  while (is_busy_) co_await free_.wait();
  kill();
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
