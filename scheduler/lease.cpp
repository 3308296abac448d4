#include "scheduler/lease.hpp"

#include "scheduler/scheduler.hpp"

namespace sandfleet {

Lease::~Lease() {
  if (scheduler_ != nullptr) end();
}

Meter::Charge Lease::end() {
  grant_.place.reset();
  return std::exchange(scheduler_, nullptr)->release(id(), end_reason_);
}

Instant Lease::latest_end() const { return scheduler_->site(site()).latest_end(id()); }

bool Lease::is_out_of_budget() const { return scheduler_->site(site()).is_out_of_budget(id()); }

}  // namespace sandfleet
