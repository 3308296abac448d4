#pragma once

#include "async/clock.hpp"
#include "async/condition.hpp"

namespace sandfleet {

inline Task<> sleep(Clock& clock, Duration time) {
  Condition rung;
  const auto alarm = clock.after(time, [&rung] { rung.notify(); });
  co_await rung.wait();
}

}  // namespace sandfleet
