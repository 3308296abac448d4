#pragma once

#include <memory>

#include "async/clock.hpp"
#include "backends/usage_monitor.hpp"

namespace sandfleet {

class Lease;

// Keeps the price of one long-lived lease at the memory that it takes from others. While a call has the whole limit,
// the lease pays as a run does. Otherwise it pays for what the sandbox holds, which is measured the less often the
// longer it stays the same. MemoryGrants owns one for each lease that can be measured.
class LeasePrice : public std::enable_shared_from_this<LeasePrice> {
 public:
  LeasePrice(Executor executor, Clock& clock, std::weak_ptr<Lease> lease, std::shared_ptr<UsageMonitor> monitor);

  void charge_as_run();
  // Measures after a moment, so that calls in quick succession share one interval of the ledger.
  void charge_as_held_soon();
  // `bytes` has just been measured. `is_from_start` is as in Lease::charge_for.
  void charge_as_held(std::int64_t bytes, bool is_from_start = false);
  void charge_nothing();

 private:
  void set_charge(std::int64_t bytes, bool is_from_start);
  static Task<> measure(std::shared_ptr<LeasePrice> self);

  Executor executor_;
  Clock& clock_;
  std::weak_ptr<Lease> lease_;
  std::shared_ptr<UsageMonitor> monitor_;
  std::unique_ptr<Alarm> next_measurement_;
  std::int64_t charged_bytes_ = -1;  // Not known for an adopted lease.
  Duration gap_{};                   // To the next measurement. Zero while the price does not depend on one.
  int changes_ = 0;                  // A measurement is dropped if this has risen since it began.
};

}  // namespace sandfleet
