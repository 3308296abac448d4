#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "async/clock.hpp"
#include "backends/backend.hpp"

namespace sandfleet {

// A time limit that is running. Dropping it calls the limit off.
using TimeLimit = std::shared_ptr<void>;

// An ability of a Process that is reached through a network or an engine. Either can stall, so the daemon's clock
// alone cannot tell how long such a process has had.
class KeepsOwnTime {
 public:
  virtual ~KeepsOwnTime() = default;
  [[nodiscard]] virtual TimeLimit limit_time(Duration time, std::function<void()> expired) = 0;
};

// Calls `expired` once the process has had `time` for the work that it has just been sent. Time in which a remote
// process cannot be reached does not count, and if it stays silent its sandbox is lost instead.
[[nodiscard]] inline TimeLimit limit_time(Process& process, Clock& clock, Duration time,
                                          std::function<void()> expired) {
  auto* remote = dynamic_cast<KeepsOwnTime*>(&process);
  if (remote == nullptr) return clock.after(time, std::move(expired));
  // `clock` may leave out time too, so the limit must have passed by both.
  auto both = std::make_shared<std::pair<std::unique_ptr<Alarm>, TimeLimit>>();
  both->first = clock.make_alarm(std::move(expired));
  both->second = remote->limit_time(time, [alarm = both->first.get(), end = clock.now() + time] { alarm->set(end); });
  return both;
}

}  // namespace sandfleet
