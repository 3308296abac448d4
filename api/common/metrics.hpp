#pragma once

#include <memory>
#include <string>

#include "core/run.hpp"

namespace sandfleet {

class Alarm;
class Clock;
class Scheduler;
struct Services;

// What GET /metrics reports. It counts runs, refusals and tool calls as they happen, and reads the rest from the
// services at each scrape. ApiState owns the one instance.
class Metrics {
 public:
  Metrics(Clock& clock, const Scheduler& scheduler);
  ~Metrics();

  void count(const std::string& template_name, const RunResult& run);
  void count(const Refusal& refusal);
  void count_tool_call(std::string_view route, RunStatus status);

  // In Prometheus's text format.
  [[nodiscard]] std::string scrape(const Services& services) const;

 private:
  struct Families;

  void measure_lag();

  std::unique_ptr<Families> families_;
  Clock& clock_;
  const Scheduler& scheduler_;
  Instant lag_probe_due_;
  std::unique_ptr<Alarm> lag_probe_;
};

}  // namespace sandfleet
