#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "scheduler/metering/meter.hpp"
#include "scheduler/pools/pool.hpp"

namespace sandfleet {

// A sandbox as the Fleet hands it to a Lease.
struct LeasedSandbox {
  SandboxId id = 0;
  Sandbox* sandbox = nullptr;
  Instant ready_at;
  std::shared_ptr<const Template> spec;
  SiteState* site = nullptr;
  std::int64_t billed_bytes = 0;  // As in Footprint.
};

// Owns every sandbox from the moment that it is ready until it is gone: ready, then leased, then stopping. At each step
// it updates the sandbox's pool, the site's book and the meter. It decides nothing; the Dispatcher does. The scheduler
// owns it.
class Fleet {
 public:
  struct Listeners {
    std::function<void()> changed;   // A ready sandbox was lost, or a sandbox is gone. Not called from within a call.
    std::function<void()> released;  // A lease is ending, so `tear_down_released` should be called soon.
  };

  Fleet(Executor executor, Clock& clock, Meter& meter, Listeners listeners)
      : executor_(std::move(executor)), clock_(clock), meter_(meter), listeners_(std::move(listeners)) {}

  [[nodiscard]] Meter& meter() const { return meter_; }

  // Takes over a sandbox that has just started.
  void add_ready(Pool& pool, SandboxId id, std::unique_ptr<Sandbox> sandbox, SandboxOrigin origin);

  // Leases the sub-pool's oldest ready sandbox, which must exist.
  [[nodiscard]] LeasedSandbox take(Pool& pool, SubPool& sub_pool, Attribution payer);

  // Enters an adopted sandbox as leased. Its interval in the meter is open already.
  [[nodiscard]] LeasedSandbox adopt(Pool& pool, SandboxId id, std::unique_ptr<Sandbox> sandbox, Template spec);
  // As Lease::let_go. The lease's release then frees only what the daemon holds.
  void let_go(SandboxId id);
  // Changes the memory that a lease counts for, and not its price.
  void recount(SandboxId id, std::int64_t bytes);

  // Changes the memory that a lease pays for, and returns the charge of the interval that this ends. With
  // `is_from_start`, the present interval gets the new price instead.
  Meter::Charge charge_for(SandboxId id, std::int64_t bytes, bool is_from_start);

  // Ends a lease, and returns the charge of its last interval. The sandbox lives on until `tear_down_released`, as a
  // teardown would compete for the CPU with the run's reply.
  Meter::Charge release(SandboxId id, const char* end_reason);
  void tear_down_released();

  // Stops the sub-pool's oldest ready sandbox, which must exist.
  void evict(Pool& pool, const SubPool& sub_pool);

  // Stops the ready sandboxes that their site would end before a run could finish.
  void discard_expiring(SiteState& site);

  // Withdraws the pool's ready sandboxes, as their template has changed. `discard_outdated` then stops all but `leave`.
  void outdate_ready(Pool& pool);
  void discard_outdated(Pool& pool, std::size_t leave);

 private:
  struct Entry {
    Pool* pool = nullptr;
    SandboxState state = SandboxState::idle;
    std::unique_ptr<Sandbox> sandbox;
    SandboxOrigin origin;
    Instant ready_at;
    std::int64_t bytes = 0;                    // What it counts for in the book, once it is leased or stopping.
    std::optional<std::int64_t> billed_bytes;  // What its lease pays for.
    bool is_let_go = false;
  };

  [[nodiscard]] std::deque<SandboxId>::iterator oldest_ready(Pool& pool, const SubPool& sub_pool);
  void note_loss(SandboxId id);
  void discard_ready(SandboxId id, const char* reason);
  Meter::Charge mark_stopping(SandboxId id, std::int64_t bytes);
  Task<> tear_down(SandboxId id, const char* reason);

  Executor executor_;
  Clock& clock_;
  Meter& meter_;
  Listeners listeners_;
  std::unordered_map<SandboxId, Entry> entries_;
  std::vector<std::pair<SandboxId, const char*>> released_;  // Each with its end reason.
};

}  // namespace sandfleet
