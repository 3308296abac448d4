#include "api/common/activity.hpp"

namespace sandfleet {

void Activity::count(const RunResult& run, Instant now) {
  std::ignore = steps_until(now);
  Step& step = steps_.back();
  ++step.runs;
  step.warm_runs += run.warm ? 1 : 0;
  step.busy += run.run;
  step.latency.add(run.wait + run.run);
}

const std::deque<Activity::Step>& Activity::steps_until(Instant now) {
  const Instant last = steps_.back().start;
  const std::int64_t due = (now - last) / kStep;
  for (std::int64_t next = std::max<std::int64_t>(1, due - std::int64_t{kSteps}); next <= due; ++next) {
    steps_.push_back({last + (next * kStep)});
    if (steps_.size() > kSteps) steps_.pop_front();
  }
  return steps_;
}

}  // namespace sandfleet
