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
#include "scheduler/earliest_alarm.hpp"
#include "scheduler/settings.hpp"

namespace sandfleet {

class Lease;
class SiteState;

// Marks a call that may need its sandbox's whole memory limit, for as long as it is kept.
using CallReservation = std::shared_ptr<const void>;

// Keeps a site's long-lived sandboxes within the memory that the site has for them, by carrying out `plan_memory`. It
// reserves a sandbox's whole limit for the sandbox's calls, takes that back when others need the room, and stalls
// (freezes) a sandbox that grows without it. Until the limits add up to more than the site has, it does nothing. The
// SiteState owns it, and enters the sum of the reservations in its book.
class MemoryGrants {
 public:
  // Freezes or thaws one sandbox.
  using SetStalled = std::function<Task<>(bool is_stalled)>;

  MemoryGrants(Executor executor, Clock& clock, SiteState& site, const SchedulerSettings& settings);

  // Whether what the sandboxes hold leaves room for one more that holds nothing yet.
  [[nodiscard]] bool has_room_for(std::int64_t limit_bytes) const;

  // Decides what the lease counts for from now until `remove`.
  void add(const std::shared_ptr<Lease>& lease, std::string tenant, SetStalled set_stalled);
  void remove(SandboxId id);

  // Waits until a call may start in the sandbox. Throws Refused after `queue.max_wait_s`, or on `stop`.
  [[nodiscard]] Task<CallReservation> reserve_for_call(SandboxId id, std::stop_token stop);

  // Waits until the sandbox is not stalled. Throws Refused after `queue.max_wait_s`.
  [[nodiscard]] Task<> await_unstalled(SandboxId id);

  // A dispatch has left a run waiting for memory at this site.
  void note_waiting_run();

 private:
  using State = MemoryClaim::State;

  // One long-lived sandbox. pool/memory_plan.hpp explains the states and the orders. `state` is what has been decided
  // for the sandbox, which then freezes or thaws itself through `set_stalled`.
  struct Member {
    std::weak_ptr<Lease> lease;  // Its sandbox owns the lease. This expires at `remove`.
    SetStalled set_stalled;
    std::shared_ptr<UsageMonitor> monitor;  // Null if the sandbox cannot be watched, so that it keeps its whole limit.
    std::string tenant;
    std::int64_t limit_bytes = 0;
    std::int64_t billed_bytes = 0;
    std::int64_t held_bytes = 0;
    State state = State::whole;
    bool is_frozen = false;  // The state `stalled` has been carried out.
    // An order for more memory that has been granted and entered in the book, so that no new run gets that memory. It
    // is carried out once the runs that still use the memory have ended.
    std::optional<MemoryOrder> booked;
    bool is_changing = false;  // An order is being carried out.
    bool is_measuring = false;
    bool has_grown = false;         // The watch on its memory has gone off.
    bool may_finish_write = false;  // It is being frozen, and a system call under way may still fill its limit.
    int calls = 0;
    int waiting_calls = 0;
    // Counts `start_watched` orders. A waiting call that sees this rise starts without the whole limit.
    int watched_starts = 0;
    Instant last_turn;  // When it last began to wait, or got a call. Orders the claims.
    Instant last_growth = Instant::min();
    Instant last_call_end = Instant::min();
    Instant last_measurement = Instant::min();  // The last one that was taken while it had its whole limit.
    Instant last_stall = Instant::min();
    Condition changed;
  };

  [[nodiscard]] MemoryRoom room() const;
  [[nodiscard]] MemoryClaim claim_of(const Member& member) const;
  [[nodiscard]] std::int64_t reserved_bytes() const;
  [[nodiscard]] bool is_memory_unused_for(const Member& member) const;
  [[nodiscard]] Task<> wait_until(std::shared_ptr<Member> member, std::function<bool()> is_done, std::stop_token stop);
  void review();
  void note_growth(Member& member) const;
  void give_order(const std::shared_ptr<Member>& member, MemoryOrder order);
  void update_book();
  void change(const std::shared_ptr<Member>& member, Task<> steps);
  Task<> run_change(std::shared_ptr<Member> member, std::shared_ptr<Lease> kept, Task<> steps);
  Task<> watch(std::shared_ptr<Member> member);
  Task<> stall(std::shared_ptr<Member> member);
  Task<> resume(std::shared_ptr<Member> member, MemoryOrder order);
  Task<> measure(std::shared_ptr<Member> member);

  Executor executor_;
  Clock& clock_;
  SiteState& site_;
  const SchedulerSettings& settings_;
  std::map<SandboxId, std::shared_ptr<Member>> members_;
  EarliestAlarm next_review_;
  Instant runs_waited_at_ = Instant::min();
  Instant next_measurement_;
  bool is_short_ = false;  // Whether a run, a call or a stalled sandbox waits for memory.
};

}  // namespace sandfleet
