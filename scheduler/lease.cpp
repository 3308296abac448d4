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

ProgramClock& Lease::program_clock() const {
  scheduler_->cpu_load_.begin_sampling();
  return *grant_.program_clock;
}

void Lease::count_as(std::int64_t bytes) { scheduler_->recount(id(), bytes); }

Instant Lease::latest_end() const { return scheduler_->site(site()).latest_end(id()); }

bool Lease::is_out_of_budget() const { return scheduler_->site(site()).is_out_of_budget(id()); }

}  // namespace sandfleet
