// Time limits for processes, which leave out the time in which a remote sandbox cannot be reached.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "async/clock.hpp"
#include "backends/backend.hpp"

namespace sandfleet {

// A handle on a running time limit. Dropping the handle cancels the limit.
using TimeLimit = std::shared_ptr<void>;

// The extra interface of a Process that is reached through a network or a container engine. Either can stall, so the
// daemon's clock alone cannot tell how long such a process has had to work.
class RemoteTimer {
 public:
  virtual ~RemoteTimer() = default;
  [[nodiscard]] virtual TimeLimit limit_time(Duration time, std::function<void()> expired) = 0;
};

// Calls `expired` once the process has had `time` for the work that it has just been sent. Time in which a remote
// process cannot be reached does not count. If the process stays unreachable, its sandbox is reported lost instead.
[[nodiscard]] inline TimeLimit limit_time(Process& process, Clock& clock, Duration time,
                                          std::function<void()> expired) {
  auto* remote = dynamic_cast<RemoteTimer*>(&process);
  if (remote == nullptr) return clock.after(time, std::move(expired));
  // `clock` may leave out time too, such as a pause, so the limit expires only when both timers say so.
  auto both = std::make_shared<std::pair<std::unique_ptr<Alarm>, TimeLimit>>();
  both->first = clock.make_alarm(std::move(expired));
  both->second = remote->limit_time(time, [alarm = both->first.get(), end = clock.now() + time] { alarm->set(end); });
  return both;
}

}  // namespace sandfleet
