#pragma once

#include <stop_token>

#include "async/clock.hpp"
#include "async/condition.hpp"

namespace sandfleet {

// Waits for `time`, or until `stop` is requested.
inline Task<> sleep(Clock& clock, Duration time, std::stop_token stop = {}) {
  if (stop.stop_requested()) co_return;
  Condition rung;
  const std::stop_callback on_stop(stop, [&rung] { rung.notify(); });
  const auto alarm = clock.after(time, [&rung] { rung.notify(); });
  co_await rung.wait();
}

}  // namespace sandfleet
