#pragma once

#include <functional>
#include <memory>

#include "guest/layout.hpp"
#include "scheduler/lease.hpp"
#include "services/sandboxes/command_table.hpp"
#include "services/sandboxes/context_table.hpp"
#include "services/sandboxes/ending.hpp"
#include "services/sandboxes/settings.hpp"
#include "services/sandboxes/watch_table.hpp"

namespace sandfleet {

// What a client asks for when it creates a long-lived sandbox.
struct SandboxOptions {
  std::string template_name;  // As the client gave it, which may be an alias.
  Attribution payer;
  Environment env;
  Duration time_to_live = std::chrono::minutes(5);
  bool pauses_on_expiry = false;
  bool resumes_on_use = false;
  std::string idempotency_key;  // Keys of different tenants do not collide.
  bool forbids_network = false;
};

struct SandboxIdentity {
  std::string id;
  std::string secret;       // What the sandbox's tokens are derived from. No client sees it.
  std::int64_t number = 0;  // Rises with each sandbox that the daemon creates.
  PlacementReason placement = PlacementReason::pinned;
  bool was_warm = false;
  WallTime started;
};

// A sandbox that a client keeps over many calls: a lease like a run's, with state on top. This class is the one owner
// of that state: whether the sandbox runs, is paused, is stalled or has ended, and when it expires. It also owns the
// sandbox's commands, contexts and watches.
//
// The SandboxService keeps it until it ends: by a client's call, at its expiry, or when it is lost. Requests and
// running commands share it, and so may outlast that. Its calls throw Refused, and after its end the code is
// `sandbox_lost`.
class LongLivedSandbox : public std::enable_shared_from_this<LongLivedSandbox> {
 public:
  // A request's reference to the sandbox. While one exists, the sandbox is not idle.
  using InUse = std::shared_ptr<LongLivedSandbox>;

  // Call `begin` next. `on_end` is called once, as the last step of `end`.
  LongLivedSandbox(Executor executor, Clock& clock, LongLivedLease lease, SandboxIdentity identity,
                   SandboxOptions options, const LeaseSettings& settings, std::function<void()> on_end);
  LongLivedSandbox(const LongLivedSandbox&) = delete;
  LongLivedSandbox& operator=(const LongLivedSandbox&) = delete;
  ~LongLivedSandbox();
  void begin();

  [[nodiscard]] const SandboxIdentity& identity() const { return identity_; }
  [[nodiscard]] const SandboxOptions& options() const { return options_; }

  // The template, with the work folder that this sandbox really has.
  [[nodiscard]] const Template& spec() const { return spec_; }
  [[nodiscard]] double cost_usd() const { return lease_ ? lease_->cost_usd() : final_cost_usd_; }

  // As in Lease. Once the sandbox has ended there are none.
  [[nodiscard]] DenialMark denial_mark() const { return lease_ ? lease_->denial_mark() : 0; }
  [[nodiscard]] std::vector<Denial> denials(DenialMark since = 0) const;

  // A paused sandbox is frozen at its client's wish. A stalled one is frozen until the host has memory for it to grow.
  [[nodiscard]] bool is_paused() const { return is_paused_; }
  [[nodiscard]] bool is_stalled() const { return is_stalled_; }

  // When and why the sandbox ended, or nothing while it lives.
  [[nodiscard]] const std::optional<Ending>& ending() const { return ending_; }

  // Adds why the sandbox ended to a refusal that says only that it has.
  [[nodiscard]] Refusal with_cause(Refusal refusal) const;

  // The first step of each request that works in the sandbox. It waits while the sandbox is stalled. A paused sandbox
  // is resumed if its options say so, and refused otherwise.
  [[nodiscard]] Task<InUse> begin_use(std::stop_token stop);

  // When the sandbox will end, or pause if its options say so. It does neither sooner, unless it is asked to, its
  // budget is spent, it is lost or the daemon stops.
  [[nodiscard]] WallTime expires() const;

  // Moves the expiry to `time` from now, but no further than `life_left`.
  void set_time_to_live(Duration time);
  [[nodiscard]] Duration life_left() const { return last_moment_ - clock_.now(); }

  // Each gives false if the sandbox was in that state already. Resuming never brings the expiry forward.
  [[nodiscard]] Task<bool> pause();
  [[nodiscard]] Task<bool> resume(Duration time_to_live);

  // Freezes and thaws a new sandbox, as only that shows whether the host can. If not, ends the sandbox and refuses.
  [[nodiscard]] Task<> check_that_it_can_pause();

  // Kills the sandbox and gives up its lease. A second call does nothing.
  void end(EndReason reason);

  // Ends the sandbox as soon as no request uses it. For a daemon that is stopping.
  void end_when_unused();

  [[nodiscard]] CommandTable& commands() { return commands_; }
  [[nodiscard]] ContextTable& contexts() { return contexts_; }
  [[nodiscard]] WatchTable& watches() { return watches_; }
  [[nodiscard]] std::shared_ptr<Files> files() const { return live_lease()->sandbox().files(); }

  // A client's path as an absolute one. `~` and relative paths begin at the work folder.
  [[nodiscard]] std::string absolute(std::string_view path) const;

  // The same for a path to be removed. It refuses the work folder and those above it, which would be emptied yet stay.
  [[nodiscard]] std::string removable(std::string_view path) const;

  // Waits until the sandbox may use its whole memory limit. Keep the result for the length of the call. Commands and
  // cells do this themselves. An upload needs it too, as files count as memory.
  [[nodiscard]] Task<CallReservation> reserve_for_call(std::stop_token stop) const;

  // The timeouts of commands and cells stand still for as long as the result is kept.
  [[nodiscard]] ProgramClock::Stop stop_timeouts() const { return lease_ ? lease_->program_clock().stop() : nullptr; }

  // The rest is for commands and contexts.
  [[nodiscard]] const Executor& executor() const { return executor_; }
  [[nodiscard]] Clock& clock() const { return clock_; }
  [[nodiscard]] Clock& program_clock() const { return live_lease()->program_clock(); }
  [[nodiscard]] std::unique_ptr<Process> start_process(const ProcessSpec& process) const;

  // Where one of the guest's files is in this sandbox, given its usual path.
  [[nodiscard]] std::string payload_path(std::string_view usual) const { return layout::moved(usual, payload_folder_); }

  // Whether a process was killed for want of memory, and no earlier call has reported that kill.
  [[nodiscard]] Task<bool> ran_out_of_memory();

 private:
  // Throws if the sandbox has ended. A coroutine keeps the copy, so that the sandbox is not torn down while it waits.
  [[nodiscard]] std::shared_ptr<Lease> live_lease() const;

  Task<bool> set_paused(bool is_paused);
  static Task<> set_stalled(std::shared_ptr<LongLivedSandbox> self, bool is_stalled);
  void check_time();
  [[nodiscard]] Instant end_of_pause() const;
  static Task<> pause_on_expiry(std::shared_ptr<LongLivedSandbox> self);

  Executor executor_;
  Clock& clock_;
  std::shared_ptr<Lease> lease_;  // These three are null once the sandbox has ended.
  CapacityBook::LongLivedSlot slot_;
  MemoryGrants* memory_grants_;  // Null also at a site that has none.
  SandboxIdentity identity_;
  SandboxOptions options_;
  Template spec_;
  std::string payload_folder_{layout::kPayload};
  std::function<void()> on_end_;

  bool is_paused_ = false;
  bool is_stalled_ = false;
  ProgramClock::Stop timeouts_stopped_;  // Set while the sandbox is paused or stalled.
  bool is_freezer_busy_ = false;         // A freeze or a thaw is under way, and the next must wait for it.
  Condition freezer_free_;

  Duration longest_idle_;
  Instant began_;
  Instant last_moment_;  // The end of its longest life.
  Instant expires_;
  Instant last_used_;
  int uses_ = 0;
  bool is_lost_ = false;
  bool ends_when_unused_ = false;
  std::unique_ptr<Alarm> alarm_;

  int reported_memory_kills_ = 0;
  std::optional<Ending> ending_;
  double final_cost_usd_ = 0;

  CommandTable commands_;
  ContextTable contexts_;
  WatchTable watches_;
};

}  // namespace sandfleet
