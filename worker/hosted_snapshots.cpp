// The part of HostedSandbox that takes snapshots, and saves and restores processes.
#include <spdlog/spdlog.h>

#include <boost/asio/use_awaitable.hpp>

#include "core/at_exit.hpp"
#include "os/pidfd.hpp"
#include "worker/hosted_sandbox.hpp"

namespace sandfleet {
namespace {

constexpr Duration kTimeToPark = std::chrono::seconds(5);

// CRIU is in the sandbox's cgroup while it restores.
constexpr std::int64_t kMemoryForCriu = 64 * kMiB;
constexpr int kProcessesForCriu = 16;

void require_room(const DiskStore& disks, std::int64_t bytes) {
  if (auto shortage = disks.shortage(DiskUse::new_work, bytes)) throw DiskShortage(*shortage);
}

}  // namespace

// Restoring.

// Leaves the sandbox as it was, with the cause in `restored_`, if the processes cannot be restored.
Task<> HostedSandbox::start_restored() {
  const std::string checkpoint = saved_.disks() == nullptr ? "" : saved_.disks()->checkpoint_of(snapshot_);
  if (checkpoint.empty() || machine_.criu.empty() || !has_root()) {
    restored_.why_not = checkpoint.empty() ? "no processes were saved" : "this host has no CRIU";
    co_return;
  }
  give_ids(machine_, base_->identity(), built_);
  parked_ = park_copy(built_.socket);
  std::function<void()> prepare = [this] {
    make_disk();
    cgroup_.create();
  };
  co_await machine_.slow_threads.run(std::move(prepare));
  try {
    co_await load_processes(checkpoint);
    co_return;
  } catch (const CheckpointFailure& failure) {
    restored_ = {.why_not = failure.what()};
  }
  spdlog::warn("the processes of {} cannot be restored: {}", snapshot_, restored_.why_not);
  co_await remove_cgroup();
  std::function<void()> release = [this] { disk_.reset(); };
  co_await machine_.slow_threads.run(std::move(release));
  built_ = {};
  parked_.reset();
  init_.close();
  unshared_bytes_ = 0;
}

// After a failure no process is left.
Task<> HostedSandbox::load_processes(std::string checkpoint) {
  std::function<void()> begin = [&] {
    const CheckpointFacts facts = read_checkpoint_facts(checkpoint);
    restored_.bytes = facts.memory_bytes;
    unshared_bytes_ = facts.unshared_bytes;
    cgroup_.limit_memory(limit_bytes() + kMemoryForCriu);
    cgroup_.limit_processes(base_->spec().limits.processes + kProcessesForCriu);
    restore_ = std::make_unique<Restore>(machine_, *base_, cgroup_, *disk_, built_, checkpoint);
  };
  std::function<void()> load = [this] { restore_->load(); };
  std::exception_ptr failure;
  try {
    co_await machine_.criu_threads.run(std::move(begin));
    if (UniqueFd listener = restore_->take_listener())
      begin_serving_calls(machine_, *base_, cgroup_, built_, /*has_disk=*/true, std::move(listener));
    init_.close();
    init_.assign(built_.init.release());
    co_await machine_.criu_threads.run(std::move(load));
    co_return;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  std::function<void()> clean_up = [this] {
    restore_.reset();
    cgroup_.kill_all();
  };
  co_await machine_.threads.run(std::move(clean_up));
  std::rethrow_exception(failure);
}

void HostedSandbox::release_processes() {
  if (parked_) unpark_supervisor(init_.native_handle(), *parked_);
  parked_.reset();
  std::exchange(restore_, nullptr)->release();
  cgroup_.limit_processes(base_->spec().limits.processes);
  cgroup_.limit_memory(limit_bytes());
}

Task<> HostedSandbox::wake() {
  std::shared_ptr<void> turn = co_await await_turn();
  if (!is_checkpointed_) co_return;
  if (is_killed_) throw std::runtime_error("the sandbox has ended");
  std::function<void()> mount = [this] { disk_->mount(); };
  std::function<void()> release = [this] {
    disk_->drop_checkpoint();
    release_processes();
  };
  try {
    co_await set_frozen(false);
    co_await machine_.slow_threads.run(std::move(mount));
    co_await load_processes(disk_->checkpoint_folder());
    co_await machine_.slow_threads.run(std::move(release));
  } catch (const std::exception&) {
    turn.reset();
    kill();
    throw;
  }
  is_checkpointed_ = false;
  changed_.notify();
  if (is_killed_) kill();
}

// Saving.

// Throws DiskShortage or CheckpointFailure unless the supervisor has parked.
Task<> HostedSandbox::park() {
  if (may_be_frozen_) throw CheckpointFailure("the sandbox is frozen");
  require_room(*saved_.disks(), cgroup_.held_bytes());
  is_held_ = true;
  if (is_braked_) cgroup_.thaw();
  if (!std::exchange(is_parking_, true)) spawn(machine_.executor, await_parked(shared_from_this()));
  is_parking_awaited_ = true;
  const auto deadline = machine_.clock.after(kTimeToPark, [this] {
    is_parking_awaited_ = false;
    changed_.notify();
  });
  while (is_parking_ && is_parking_awaited_) co_await changed_.wait();
  is_parking_awaited_ = false;
  if (!parked_) throw CheckpointFailure("the sandbox's supervisor does not answer, or has no descriptors left");
}

Task<> HostedSandbox::await_parked(std::shared_ptr<HostedSandbox> self) {
  try {
    std::optional<ParkedSupervisor> parked = co_await park_supervisor(self->machine_.executor, self->built_.socket);
    if (self->is_parking_awaited_) {
      self->parked_ = std::move(parked);
    } else if (parked) {
      unpark_supervisor(self->init_.native_handle(), *parked);
    }
  } catch (const std::exception& error) {
    spdlog::warn("cannot park a supervisor: {}", error.what());
  }
  self->is_parking_ = false;
  self->changed_.notify();
}

// Leaves the sandbox frozen, whether `job` throws or not.
Task<> HostedSandbox::run_frozen(ThreadPool& threads, std::function<void()> job) {
  is_held_ = true;
  std::function<void()> steps = [&] {
    cgroup_.begin_freeze();
    cgroup_.await_frozen();
    job();
  };
  co_await threads.run(std::move(steps));
}

// Undoes `park` and `run_frozen`. A supervisor that stayed parked would never answer again.
Task<> HostedSandbox::go_on() {
  const AtExit let_go([this] { end_hold(); });
  try {
    if (parked_) unpark_supervisor(init_.native_handle(), *parked_);
  } catch (const std::system_error& error) {
    spdlog::warn("ending a sandbox that cannot go on: {}", error.what());
    kill();
  }
  parked_.reset();
  const bool stays_frozen = (may_be_frozen_ || is_braked_) && !is_killed_;
  std::function<void()> job = [&] { stays_frozen ? cgroup_.begin_freeze() : cgroup_.thaw(); };
  co_await machine_.threads.run(std::move(job));
}

void HostedSandbox::end_hold() {
  is_held_ = false;
  if (is_killed_) kill();
  changed_.notify();
}

void HostedSandbox::save_processes_on(Disk& disk) {
  const std::int64_t unshared_bytes =
      std::max(unshared_bytes_, uses_zygotes(base_->spec()) ? base_->memory_bytes() : 0);
  disk.add_checkpoint([&](const std::string& folder) {
    save_processes(machine_, *base_, cgroup_, init_.native_handle(), unshared_bytes, folder);
  });
}

Task<> HostedSandbox::checkpoint() {
  const std::shared_ptr<void> turn = co_await await_turn();
  if (is_killed_) throw std::runtime_error("the sandbox has ended");
  if (is_checkpointed_) co_return;
  std::function<void()> save = [this] {
    disk_->sync();
    save_processes_on(*disk_);
    checkpoint_bytes_ = read_checkpoint_facts(disk_->checkpoint_folder()).memory_bytes;
  };
  std::exception_ptr failure;
  try {
    co_await park();
    co_await run_frozen(machine_.criu_threads, std::move(save));
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (failure) {
    std::function<void()> drop = [this] { disk_->drop_checkpoint(); };
    co_await machine_.slow_threads.run(std::move(drop));
    co_await go_on();
    std::rethrow_exception(failure);
  }

  const AtExit let_go([this] { end_hold(); });
  is_checkpointed_ = true;
  is_braked_ = false;
  std::function<void()> end_processes = [this] {
    cgroup_.kill_all();
    kill_through_pidfd(init_.native_handle());
    cgroup_.thaw();
  };
  co_await machine_.threads.run(std::move(end_processes));
  co_await init_.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  std::function<void()> unmount = [this] {
    disk_->unmount();
    cgroup_.drop_cache();
  };
  co_await machine_.slow_threads.run(std::move(unmount));
  if (is_killed_) parked_.reset();
}

// Returns the copy of the disk, if there is one. The archives are saved under `name` at once.
std::unique_ptr<Disk> HostedSandbox::copy_files(const std::string& name) {
  if (!has_root()) SandboxFolder(init_.native_handle(), "root/tmp").save(SavedSandboxes::tmp_archive_of(name));
  if (folder_) folder_->save(SavedSandboxes::archive_of(name));
  return disk_ ? disk_->copy() : nullptr;
}

Task<KeptMemory> HostedSandbox::snapshot(SnapshotOrder order, std::string why_no_checkpoints) {
  const std::shared_ptr<void> turn = co_await await_turn();
  if (is_killed_) throw std::runtime_error("the sandbox has ended");
  if (disk_) require_room(*saved_.disks(), 0);
  KeptMemory memory;
  if (is_checkpointed_) {
    std::function<void()> job = [&] { memory = saved_.snapshot(name_, order); };
    co_await machine_.slow_threads.run(std::move(job));
    co_return memory;
  }
  // Writing out much takes long, and the sandbox can go on meanwhile.
  std::function<void()> write_out = [this] { disk_->write_out(); };
  if (disk_) co_await machine_.slow_threads.run(std::move(write_out));

  if (order.memory != MemoryWish::no) memory.why_not = std::move(why_no_checkpoints);
  try {
    if (order.memory != MemoryWish::no && memory.why_not.empty()) co_await park();
  } catch (const CheckpointFailure& failure) {
    memory.why_not = failure.what();
  } catch (const DiskShortage& shortage) {
    if (order.memory == MemoryWish::required) throw;
    memory.why_not = shortage.what();
  }
  std::unique_ptr<Disk> copy;
  std::function<void()> take = [&] {
    copy = copy_files(order.name);
    if (!parked_) return;
    try {
      save_processes_on(*copy);
      memory.bytes = read_checkpoint_facts(copy->checkpoint_folder()).memory_bytes;
    } catch (const CheckpointFailure& failure) {
      memory.why_not = failure.what();
    }
  };
  const auto lacks_required = [&] { return order.memory == MemoryWish::required && !memory.why_not.empty(); };
  ThreadPool& threads = parked_ ? machine_.criu_threads : machine_.slow_threads;
  std::exception_ptr failure;
  try {
    if (!lacks_required()) co_await run_frozen(threads, std::move(take));
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  co_await go_on();

  std::function<void()> finish = [&] {
    const std::unique_ptr<Disk> unless_kept = std::move(copy);
    if (failure) std::rethrow_exception(failure);
    if (lacks_required()) throw CheckpointFailure(memory.why_not);
    if (unless_kept) SavedSandboxes::keep_snapshot(*unless_kept, order);
  };
  co_await machine_.slow_threads.run(std::move(finish));
  co_return memory;
}

}  // namespace sandfleet
