#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "pool/memory_plan.hpp"
#include "services/sandboxes/hold.hpp"

namespace sandfleet {

// Keeps the host's long-lived sandboxes within the memory that it has for them, by carrying out `plan_memory`: it
// reserves a sandbox's limit for its calls, takes that back when others need the room, and freezes a sandbox that grows
// without it. The SandboxService owns it. Until the limits add up to more than the host has, it does nothing.
class MemoryGrants {
 public:
  MemoryGrants(Executor executor, Clock& clock, Scheduler& scheduler, double share_of_host);
  MemoryGrants(const MemoryGrants&) = delete;
  MemoryGrants& operator=(const MemoryGrants&) = delete;
  ~MemoryGrants();

  void set_share_of_host(double share) { share_of_host_ = share; }

  // Whether what the sandboxes hold leaves room for one more that holds nothing yet.
  [[nodiscard]] bool has_room_for(std::int64_t limit_bytes) const;

  // Takes over the count of the memory that the scheduler reserved for the lease, until `remove`.
  void add(std::shared_ptr<Hold> hold, std::string tenant);
  void remove(const Hold& hold);

  // Waits until a call may start in the sandbox. Throws Refused after `queue.max_wait_s`, or on `stop`.
  [[nodiscard]] Task<CallReservation> reserve_for_call(const Hold& hold, std::stop_token stop);

  // Waits until the sandbox is not frozen for want of memory. Throws Refused after `queue.max_wait_s`.
  [[nodiscard]] Task<> await_unstalled(const Hold& hold);

 private:
  using State = MemoryClaim::State;

  struct Member {
    std::shared_ptr<Hold> hold;
    std::shared_ptr<UsageMonitor> monitor;  // Null if the sandbox cannot be watched, so that it keeps its whole limit.
    std::string tenant;
    std::int64_t limit_bytes = 0;
    std::int64_t billed_bytes = 0;
    std::int64_t held_bytes = 0;
    State state = State::whole;
    std::optional<MemoryOrder> booked;  // An order whose memory is counted, but is still in use by runs.
    bool is_changing = false;           // An order is being carried out.
    bool is_measuring = false;
    bool has_grown = false;         // Its watch has gone off.
    bool may_finish_write = false;  // It is being frozen, and a system call under way may still fill its limit.
    int calls = 0;
    int waiting_calls = 0;
    int watched_starts = 0;  // Rises when its waiting calls are allowed to start without its whole limit.
    Instant last_turn;       // When it last began to wait, or got a call. Orders the claims.
    Instant last_growth = Instant::min();
    Instant last_call_end = Instant::min();
    Instant last_measurement = Instant::min();  // While it had its whole limit.
    Instant last_stall = Instant::min();
    Condition changed;
  };

  [[nodiscard]] MemoryRoom room() const;
  [[nodiscard]] MemoryClaim claim_of(const Member& member) const;
  [[nodiscard]] std::int64_t reserved_bytes() const;
  [[nodiscard]] bool is_memory_unused_for(const Member& member) const;
  [[nodiscard]] Task<> wait_until(std::shared_ptr<Member> member, std::function<bool()> is_done, std::stop_token stop);
  void review();
  void review_by(Instant when);
  void note_growth(Member& member) const;
  void give_order(const std::shared_ptr<Member>& member, MemoryOrder order);
  void update_scheduler();
  void change(const std::shared_ptr<Member>& member, Task<> steps);
  Task<> run_change(std::shared_ptr<Member> member, std::shared_ptr<Lease> kept, Task<> steps);
  Task<> watch(std::shared_ptr<Member> member);
  Task<> stall(std::shared_ptr<Member> member);
  Task<> resume(std::shared_ptr<Member> member, MemoryOrder order);
  Task<> measure(std::shared_ptr<Member> member);

  Executor executor_;
  Clock& clock_;
  Scheduler& scheduler_;
  double share_of_host_;
  std::map<const Hold*, std::shared_ptr<Member>> members_;
  std::unique_ptr<Alarm> next_review_;
  Instant next_review_at_ = Instant::max();
  Instant runs_waited_at_ = Instant::min();
  Instant next_measurement_;
  bool is_short_ = false;  // Whether a run, a call or a stalled sandbox waits for memory.
};

}  // namespace sandfleet
