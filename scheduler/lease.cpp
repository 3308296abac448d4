#include "scheduler/lease.hpp"

#include "scheduler/scheduler.hpp"

namespace sandfleet {

Lease::~Lease() {
  if (scheduler_ != nullptr) end();
}

Meter::Charge Lease::end() {
  grant_.place.reset();
  return std::exchange(scheduler_, nullptr)->release(id());
}

}  // namespace sandfleet
