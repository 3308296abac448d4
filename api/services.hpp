#pragma once

#include <string>

namespace sandfleet {

class Clock;
class Meter;
class RunService;
class Scheduler;

// What the routes are adapters for.
struct Services {
  Clock& clock;
  Scheduler& scheduler;
  RunService& runs;
  Meter& meter;
  std::string ledger_path;
};

}  // namespace sandfleet
