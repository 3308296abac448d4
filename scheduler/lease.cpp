#include "scheduler/lease.hpp"

#include <cassert>

namespace sandfleet {

Lease::~Lease() {
  if (fleet_ != nullptr) end();
}

Meter::Charge Lease::end() {
  assert(fleet_ != nullptr && "a lease ends only once");
  grant_.tenant_slot.reset();
  return std::exchange(fleet_, nullptr)->release(id(), end_reason_);
}

// Whoever asks for the clock is about to time a program, and only then is the wait for a core worth measuring.
ProgramClock& Lease::program_clock() const {
  site_state().cpu_load().begin_timing(id());
  return *grant_.program_clock;
}

void Lease::set_memory_limit(std::int64_t bytes) {
  if (bytes == memory_limit()) return;
  Template resized = spec();
  resized.limits.memory_bytes = grant_.memory_limit.emplace(bytes);
  grant_.sandbox.billed_bytes = site_state().site().footprint(resized, sandbox().idle_bytes()).billed_bytes;
}

void Lease::record_paused(bool is_paused) {
  const SandboxState state = is_paused ? SandboxState::paused : SandboxState::busy;
  if (fleet_->meter().state_of(id()) != state) grant_.earlier_usd += fleet_->meter().change_state(id(), state).usd;
}

void Lease::record_adopted() { grant_.earlier_usd += fleet_->meter().note_adopted(id()); }

Instant Lease::latest_end() const {
  const SandboxExpiry* expiry = site_state().site().expiry();
  return expiry == nullptr ? Instant::max() : expiry->latest_end(id());
}

bool Lease::is_out_of_budget() const {
  const SandboxExpiry* expiry = site_state().site().expiry();
  return expiry != nullptr && expiry->is_out_of_budget(id());
}

}  // namespace sandfleet
