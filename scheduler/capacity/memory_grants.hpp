#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "async/condition.hpp"
#include "backends/usage_monitor.hpp"
#include "core/sandbox.hpp"
#include "pool/memory_plan.hpp"
#include "scheduler/capacity/lease_price.hpp"
#include "scheduler/earliest_alarm.hpp"
#include "scheduler/settings.hpp"

namespace sandfleet {

class Lease;
class Sandbox;
class SiteState;

// Marks a call that may need its sandbox's whole memory limit, for as long as it is kept.
using CallReservation = std::shared_ptr<const void>;

// What MemoryGrants asks of the holder of a long-lived lease. None of these throws.
struct LeaseHolder {
  std::function<Task<>(bool is_stalled)> set_stalled;  // Freezes or thaws the sandbox.
  std::function<bool()> is_idle;                       // No request, command or cell is under way, and no pause.
  std::function<Task<>(bool only_if_idle)> checkpoint;
  std::function<Task<>()> wake;  // After a failure, the holder has called `remove`.
};

// Keeps a site's long-lived sandboxes within the memory that the site has for them, by carrying out `plan_memory`. It
// reserves a sandbox's whole limit for the sandbox's calls, takes that back when others need the room, stalls
// (freezes) a sandbox that grows without it, and checkpoints idle ones as the last resort. Until the limits add up to
// more than the site has, it only keeps the prices up to date. The SiteState owns it, and enters the sum of the
// reservations in its book.
class MemoryGrants {
 public:
  MemoryGrants(Executor executor, Clock& clock, SiteState& site, const SchedulerSettings& settings);

  // Whether what the sandboxes hold leaves room for one more that holds nothing yet.
  [[nodiscard]] bool has_room_for(std::int64_t limit_bytes) const;

  // Counts a sandbox that has yet to be added in `has_room_for`, for as long as the result is kept.
  [[nodiscard]] std::shared_ptr<const void> expect(std::int64_t bytes);

  // Decides what the lease counts for and pays for, from now until `remove`.
  void add(const std::shared_ptr<Lease>& lease, std::string tenant, LeaseHolder holder, bool is_adopted);
  void remove(SandboxId id);
  // Changes the lease's `memory_limit`. Call it before a sandbox's limit is raised, and after one is lowered. Throws
  // Refused if the sandbox would then have more reserved than there is.
  void set_limit(SandboxId id, std::int64_t bytes);

  // Waits until a call may start in the sandbox. Throws Refused after `queue.max_wait_s`, or on `stop`.
  [[nodiscard]] Task<CallReservation> reserve_for_call(SandboxId id, std::stop_token stop);

  // Waits until the sandbox is not stalled. Throws Refused after `queue.max_wait_s`.
  [[nodiscard]] Task<> await_unstalled(SandboxId id);

  // Has the sandbox checkpointed, unless it is stalled.
  [[nodiscard]] Task<> checkpoint(SandboxId id);
  // Has a checkpointed sandbox woken once there is room. Throws Refused after `queue.max_wait_s`, or on `stop`.
  [[nodiscard]] Task<> wake(SandboxId id, std::stop_token stop);

  // A dispatch has left a run waiting for memory at this site. `bytes` is as Dispatch::awaited_bytes.
  void note_waiting_run(std::int64_t bytes);

 private:
  using State = MemoryClaim::State;

  // One long-lived sandbox. pool/memory_plan.hpp explains the states and the orders. `state` is what has been decided
  // for the sandbox, which then freezes or thaws itself through its holder.
  struct Member {
    std::weak_ptr<Lease> lease;  // Its sandbox owns the lease. This expires at `remove`.
    LeaseHolder holder;
    std::shared_ptr<UsageMonitor> monitor;  // Null if the sandbox cannot be watched, so that it keeps its whole limit.
    std::shared_ptr<LeasePrice> price;      // Null if the sandbox cannot be measured.
    std::string tenant;
    std::int64_t limit_bytes = 0;
    std::int64_t held_bytes = 0;
    State state = State::whole;
    bool has_brake = false;
    bool has_had_watch = false;     // Until then, a watch that fails shows that this host can set none.
    bool has_small_margin = false;  // While it is watched.
    bool is_frozen = false;         // The state `stalled` has been carried out.
    // An order for more memory that has been granted and entered in the book, so that no new run gets that memory. It
    // is carried out once the runs that still use the memory have ended.
    std::optional<MemoryOrder> booked;
    bool is_changing = false;  // An order is being carried out.
    bool is_measuring = false;
    bool has_grown = false;         // The watch on its memory has gone off.
    bool may_finish_write = false;  // It is being frozen, and a system call under way may still fill its limit.
    int calls = 0;
    int waiting_calls = 0;
    int waiting_wakes = 0;
    bool can_checkpoint = false;
    bool is_checkpointing = false;
    // Set after a checkpoint has failed or found the sandbox at work: when to try again.
    std::optional<Instant> next_checkpoint;
    // Counts `start_watched` orders. A waiting call that sees this rise starts without the whole limit.
    int watched_starts = 0;
    Instant last_turn;  // When it last began to wait, or got a call. Orders the claims.
    Instant last_growth = Instant::min();
    Instant last_call_end = Instant::min();
    Instant last_measurement = Instant::min();  // The last one that was taken while it had its whole limit.
    Instant last_stall = Instant::min();
    Condition changed;
  };

  [[nodiscard]] std::int64_t common_margin_bytes() const;
  [[nodiscard]] MemoryRoom room() const;
  [[nodiscard]] bool gets_small_margin(const Member& member) const;
  [[nodiscard]] bool has_needless_margin(const Member& member) const;
  [[nodiscard]] MemoryClaim claim_of(const Member& member) const;
  [[nodiscard]] std::int64_t reserved_bytes() const;
  [[nodiscard]] bool is_memory_unused_for(const Member& member) const;
  [[nodiscard]] Task<> wait_until(std::shared_ptr<Member> member, std::function<bool()> is_done, std::stop_token stop);
  void review();
  void measure_if_due(const std::vector<std::shared_ptr<Member>>& line);
  void note_growth(Member& member) const;
  void give_order(const std::shared_ptr<Member>& member, MemoryOrder order);
  void update_book();
  static void learn_of_checkpoints(Member& member, Sandbox& sandbox);

  // Carrying out the orders: memory_changes.cpp.
  void change(const std::shared_ptr<Member>& member, Task<> steps);
  Task<> run_change(std::shared_ptr<Member> member, std::shared_ptr<Lease> kept, Task<> steps);
  Task<> watch(std::shared_ptr<Member> member, bool has_small_margin);
  Task<> begin_watched(const std::shared_ptr<Member>& member);
  Task<> stall(std::shared_ptr<Member> member);
  Task<> resume(std::shared_ptr<Member> member, MemoryOrder order);
  Task<> save(std::shared_ptr<Member> member, bool only_if_idle);
  Task<> measure(std::shared_ptr<Member> member);

  Executor executor_;
  Clock& clock_;
  SiteState& site_;
  const SchedulerSettings& settings_;
  std::map<SandboxId, std::shared_ptr<Member>> members_;
  EarliestAlarm next_review_;
  Instant runs_waited_at_ = Instant::min();
  std::int64_t run_bytes_ = 0;
  std::shared_ptr<std::int64_t> expected_bytes_ = std::make_shared<std::int64_t>(0);
  Instant next_measurement_;
  bool is_short_ = false;  // Whether a run, a call or a stalled sandbox waits for memory.
};

}  // namespace sandfleet
