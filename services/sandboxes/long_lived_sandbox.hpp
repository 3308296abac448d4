#pragma once

#include <functional>
#include <memory>

#include "scheduler/lease.hpp"
#include "services/sandboxes/command_table.hpp"
#include "services/sandboxes/context_table.hpp"
#include "services/sandboxes/ending.hpp"
#include "services/sandboxes/history.hpp"
#include "services/sandboxes/port_table.hpp"
#include "services/sandboxes/record_queue.hpp"
#include "services/sandboxes/snapshot.hpp"
#include "services/sandboxes/watch_table.hpp"

namespace sandfleet {

class Scheduler;
class VolumeStore;

// The parts of the daemon that long-lived sandboxes work with. Each outlives them.
struct SandboxSurroundings {
  Executor executor;
  Clock& clock;
  Scheduler& scheduler;
  LedgerQueue& ledger;
  RecordQueue& records;
  Duration longest_gap{};          // As in KeepRequest.
  VolumeStore* volumes = nullptr;  // Needed only for sandboxes that have volumes.
};

// What becomes of long-lived sandboxes when the daemon stops.
enum class Departure : std::uint8_t {
  restart,  // They run on, for the next daemon.
  stop,     // Nothing is left running. Each is saved if it can be, or else paused if it can be, or else ended.
  end,      // They end.
};

// A sandbox that a client keeps over many calls: a lease like a run's, with state on top. This class is the one owner
// of that state: whether the sandbox runs, is paused, is stalled or has ended, and when it expires. It also owns the
// sandbox's commands, contexts and watches, and keeps its SandboxRecord up to date.
//
// If its processes are lost while its files are not, the sandbox is *saved*: paused, and without a lease. Resuming it
// then takes a new lease, whose sandbox is given the files.
//
// Where the backend can, a sandbox is *checkpointed* for a pause, and when it is idle while the host is short of
// memory. The next call wakes it. A sandbox that is saved while it is checkpointed keeps its processes.
//
// The SandboxService keeps it until it ends: by a client's call, at its expiry, or when it is lost. Requests and
// running commands share it, and so may outlast that. Its calls throw Refused, and after its end the code is
// `sandbox_lost`.
class LongLivedSandbox : public std::enable_shared_from_this<LongLivedSandbox> {
 public:
  // A request's reference to the sandbox. While one exists, the sandbox is not idle.
  using InUse = std::shared_ptr<LongLivedSandbox>;

  // Call one of the `begin` functions next. `on_end` is called once, as the last step of `end`.
  LongLivedSandbox(SandboxSurroundings with, SandboxRecord record, std::function<void()> on_end);
  LongLivedSandbox(const LongLivedSandbox&) = delete;
  LongLivedSandbox& operator=(const LongLivedSandbox&) = delete;
  ~LongLivedSandbox();

  // For a new sandbox. Throws Refused, and the sandbox has then not begun.
  [[nodiscard]] Task<> begin_new(LongLivedLease lease, const SnapshotStart& from);
  // For a sandbox of an earlier daemon: one that still runs, one whose lease ended at `lost`, and one that was saved.
  void begin_adopted(LongLivedLease lease);
  void begin_without_processes(WallTime lost, double lease_usd);
  void begin_saved(bool are_files_listed);

  [[nodiscard]] const SandboxIdentity& identity() const { return record_.identity; }
  [[nodiscard]] const SandboxOptions& options() const { return record_.options; }
  // The template, with the work folder and the `disk_bytes` that this sandbox really has.
  [[nodiscard]] const Template& spec() const { return record_.spec; }
  // The template's, or less if the sandbox has a size of its own.
  [[nodiscard]] Limits limits() const { return options().size.applied_to(spec().limits); }
  [[nodiscard]] double cost_usd() const { return record_.earlier_usd + (lease_ ? lease_->cost_usd() : 0); }
  // As in Lease. Without a lease there are none.
  [[nodiscard]] DenialMark denial_mark() const { return lease_ ? lease_->denial_mark() : 0; }
  [[nodiscard]] std::vector<Denial> denials(DenialMark since = 0) const;
  [[nodiscard]] const std::set<std::string>& token_keys() const { return record_.token_keys; }
  void add_token_key(const std::string& key_id);

  [[nodiscard]] const History& history() const { return history_; }
  void log(std::string_view event) { history_.add(with_.clock.wall_time(), event); }
  // Adds a sample to the history, unless the last is under a second old or the sandbox has no processes. It is no use.
  [[nodiscard]] Task<> measure();

  // These take effect at once, also on connections that are open. Await `commit` afterwards.
  void set_network(SandboxNetwork network);
  void set_public_ports(bool are_public);
  // Changes the limits that `change` sets. Call it after `begin_use`, and await `commit` afterwards.
  [[nodiscard]] Task<> resize(OwnSize change);

  // A paused sandbox is frozen or saved. A stalled one is frozen until the host has memory for it to grow.
  [[nodiscard]] bool is_paused() const { return record_.lifetime.is_paused(); }
  [[nodiscard]] bool is_only_idle() const { return record_.lifetime.is_only_idle(age()); }
  [[nodiscard]] bool is_stalled() const { return is_stalled_; }
  [[nodiscard]] bool is_checkpointed() const { return record_.checkpoint_bytes > 0; }
  // Whether its start from a snapshot, or its last rollback, gave it the snapshot's processes.
  [[nodiscard]] const KeptMemory& restored() const { return restored_; }
  [[nodiscard]] bool has_processes() const { return lease_ != nullptr; }
  [[nodiscard]] bool is_saved() const { return !record_.lease && !ending_; }
  [[nodiscard]] const std::optional<WallTime>& processes_lost() const { return record_.processes_lost; }
  [[nodiscard]] bool has_departed() const { return has_departed_; }
  // When and why the sandbox ended, or nothing while it lives.
  [[nodiscard]] const std::optional<Ending>& ending() const { return ending_; }
  // Gives the real cause for a refusal that says only that the sandbox has ended.
  [[nodiscard]] Refusal with_cause(Refusal refusal) const;

  // The first step of each request that works in the sandbox. It wakes the sandbox, and waits while that is stalled. A
  // paused sandbox is resumed if it is only idle or its options say so, and refused otherwise.
  [[nodiscard]] Task<InUse> begin_use(std::stop_token stop);

  // When the sandbox will end, or pause if its options say so. It does not end sooner, unless it is asked to, its
  // budget is spent, it is lost, or the config ends idle sandboxes.
  [[nodiscard]] WallTime expires() const { return age_zero() + record_.lifetime.told_expiry(age()); }
  // Moves the expiry to `time` from now, but no further than `life_left`.
  void set_time_to_live(Duration time);
  [[nodiscard]] Duration life_left() const { return record_.lifetime.life_left(age()); }

  // Keeps a change of the system's date out of the age that the next daemon will compute.
  void follow_clock_step();
  // As in Lifetime. Call it after one of the `begin` functions.
  void excuse_late_resume();

  // Each gives false if the sandbox was in that state already. Resuming never brings the expiry forward.
  [[nodiscard]] Task<bool> pause();
  [[nodiscard]] Task<bool> resume(Duration time_to_live, std::stop_token stop = {});
  // Pauses the sandbox if it runs, and ends its processes, so that it is saved. Gives false if it was paused already.
  [[nodiscard]] Task<bool> pause_without_memory();
  // Freezes and thaws a new sandbox, as only that shows whether the host can. If not, ends the sandbox and refuses.
  [[nodiscard]] Task<> check_that_it_can_pause();

  // Leaves the sandbox as it is, also if it is paused. The result is not stored.
  [[nodiscard]] Task<std::shared_ptr<Snapshot>> snapshot(SnapshotOrder order);
  // Replaces the sandbox's files and processes, and leaves it running. Calls under way fail. If no sandbox can be
  // started from the snapshot, this one stays as it was.
  [[nodiscard]] Task<> roll_back(SnapshotStart to, std::stop_token stop);
  // Waits until the commands and contexts of restored or adopted processes are known, or for `stop`.
  [[nodiscard]] Task<> await_adoption(std::stop_token stop);

  // Waits for a freeze, a thaw or a restore that is under way, or for the worker to say whether saved files exist.
  [[nodiscard]] Task<> await_change();

  // Completes when the next daemon would find the sandbox as it is now. Await it before a change is acknowledged.
  [[nodiscard]] Task<> commit() const;

  // Kills the sandbox, discards its files and gives up its lease. A second call does nothing.
  void end(EndReason reason);
  // Ends the sandbox, and completes when no later daemon would bring it back.
  [[nodiscard]] Task<> delete_for_client();
  // Gives up the lease, at once or soon. From now on every call is refused.
  void depart(Departure how);

  [[nodiscard]] CommandTable& commands() { return commands_; }
  [[nodiscard]] ContextTable& contexts() { return contexts_; }
  [[nodiscard]] WatchTable& watches() { return watches_; }
  [[nodiscard]] PortTable& ports() { return ports_; }
  [[nodiscard]] std::shared_ptr<Files> files(const std::string& user = {}, bool has_roots_access = false) const;
  // Returns the user that a client has named, as the guest takes it. Throws Refused if the sandbox has only one user,
  // and that is another.
  [[nodiscard]] std::string checked_user(const std::string& user) const;

  // A client's path as an absolute one. `~` and relative paths begin at the work folder.
  [[nodiscard]] std::string absolute(std::string_view path) const;
  // The same for a path to be removed. It refuses the work folder, mounts and the folders above them, which would be
  // emptied yet stay.
  [[nodiscard]] std::string removable(std::string_view path) const;

  // Waits until the sandbox may use its whole memory limit. Keep the result for the length of the call. Commands and
  // cells do this themselves. An upload needs it too, as files can count as memory.
  [[nodiscard]] Task<CallReservation> reserve_for_call(std::stop_token stop) const;
  // The timeouts of commands and cells stand still for as long as the result is kept.
  [[nodiscard]] ProgramClock::Stop stop_timeouts() const { return lease_ ? lease_->program_clock().stop() : nullptr; }

  // The rest is for commands, contexts and ports.
  [[nodiscard]] const Executor& executor() const { return with_.executor; }
  [[nodiscard]] Clock& clock() const { return with_.clock; }
  [[nodiscard]] Clock& program_clock() const { return live_lease()->program_clock(); }
  // The time that `program_clock` has counted since the sandbox's start, under all daemons.
  [[nodiscard]] Duration program_age() const;
  // Counts as a use of the sandbox for as long as the result is kept.
  [[nodiscard]] InUse mark_in_use();
  [[nodiscard]] std::unique_ptr<Process> start_process(const ProcessSpec& process) const;
  [[nodiscard]] Task<std::unique_ptr<ByteStream>> connect(int port, std::stop_token stop) const;
  // Where one of the guest's files is in this sandbox, given its usual path.
  [[nodiscard]] std::string payload_path(std::string_view usual) const;
  // Whether a process was killed for want of memory, and no earlier call has reported that kill.
  [[nodiscard]] Task<bool> ran_out_of_memory();
  void write_record();

 private:
  [[nodiscard]] Duration age() const { return with_.clock.now() - began_; }
  // The sandbox's start, by the system's date as it is now set.
  [[nodiscard]] WallTime age_zero() const { return identity().started + record_.clock_steps; }
  // Throws if there is no lease. A coroutine keeps the copy, so that the sandbox is not torn down while it waits.
  [[nodiscard]] std::shared_ptr<Lease> live_lease() const;

  // The lease: long_lived_lease.cpp.
  [[nodiscard]] Task<> keep(LongLivedLease lease, bool restores_files);
  void take_lease(LongLivedLease lease, bool is_adopted);
  [[nodiscard]] LeaseHolder holder_of_lease();
  void drop_lease();
  void kill_lease(const char* end_reason);
  void begin_adoption(bool reseeds);
  static Task<> adopt_processes(std::shared_ptr<LongLivedSandbox> self, std::shared_ptr<Lease> lease, bool reseeds);
  [[nodiscard]] Task<LongLivedLease> acquire_again(std::shared_ptr<const SnapshotSource> from, std::stop_token stop);
  [[nodiscard]] Task<> restore(std::stop_token stop);
  void note_loss();
  void check_can_be_saved() const;
  void become_saved(WallTime lost);
  static Task<> end_unless_files_exist(std::shared_ptr<LongLivedSandbox> self);
  void let_go();
  static Task<> pause_and_let_go(std::shared_ptr<LongLivedSandbox> self);

  // Snapshots and checkpoints: long_lived_snapshots.cpp.
  [[nodiscard]] Task<> try_checkpoint();
  [[nodiscard]] Task<> wake(std::stop_token stop);
  [[nodiscard]] bool is_idle() const { return uses_ == 0 && !is_paused() && !is_adopting_; }
  static Task<> save_processes(std::shared_ptr<LongLivedSandbox> self, bool only_if_idle);
  static Task<> load_processes(std::shared_ptr<LongLivedSandbox> self);
  void follow_checkpoint();

  // Its own size: long_lived_settings.cpp.
  [[nodiscard]] OwnSize within_bounds(const OwnSize& asked, const Limits& of_template) const;
  [[nodiscard]] Task<> give_size_to(Lease& lease) const;
  void count_memory_limit(std::int64_t bytes);

  // Pauses and deadlines.
  [[nodiscard]] Task<bool> checkpoint_and_pause(Lifetime::Pause pause);
  [[nodiscard]] Task<> end_processes_if_paused();
  void hold_timeouts_if_still();
  [[nodiscard]] Task<std::shared_ptr<void>> await_turn_to_change();
  Task<bool> set_paused(Lifetime::Pause pause, std::stop_token stop = {});
  [[nodiscard]] Task<> resume_on_use(std::stop_token stop);
  [[nodiscard]] Task<> set_frozen(bool is_frozen);
  static Task<> set_stalled(std::shared_ptr<LongLivedSandbox> self, bool is_stalled);
  void set_alarm();
  void check_time();
  static Task<> pause_unasked(std::shared_ptr<LongLivedSandbox> self, Lifetime::Pause pause);

  SandboxSurroundings with_;
  SandboxRecord record_;
  std::function<void()> on_end_;
  Instant began_;
  SavedFiles* saved_files_;  // Null if the sandbox's files end with its processes.

  std::shared_ptr<Lease> lease_;  // These three are null while the sandbox has no lease.
  CapacityBook::LongLivedSlot slot_;
  MemoryGrants* memory_grants_ = nullptr;  // Null also at a site that has none.
  std::shared_ptr<Clock> program_clock_;
  Instant program_began_;
  bool is_adopting_ = false;  // The guest has yet to report the processes that an earlier daemon started.
  Condition adopted_;
  KeptMemory restored_;
  bool is_rolling_back_ = false;
  bool was_rolled_back_ = false;  // That is how its last lease ended.

  bool is_stalled_ = false;
  ProgramClock::Stop timeouts_stopped_;  // Set while the sandbox is frozen or checkpointed.
  bool is_changing_ = false;  // A freeze, a checkpoint, a restore or the like is under way, and the next must wait.
  Condition changed_;

  int uses_ = 0;
  bool is_lost_ = false;
  bool has_departed_ = false;
  std::unique_ptr<Alarm> alarm_;

  std::optional<Ending> ending_;
  std::shared_ptr<void> mounted_volumes_;  // As in VolumeStore, until the sandbox ends.

  CommandTable commands_;
  ContextTable contexts_;
  WatchTable watches_;
  PortTable ports_{*this};
  History history_{identity().started};
};

// The template's, with the `disk_bytes` that the lease's sandbox really has.
[[nodiscard]] Limits limits_in(const Lease& lease);

// What a call is told when its sandbox has been left to the next daemon.
[[nodiscard]] inline Refusal refusal_of_departure() {
  return {RefusalCode::draining, "the daemon is stopping, and the next will have this sandbox", 1};
}

}  // namespace sandfleet
