#pragma once

#include <string>

#include "core/calendar.hpp"
#include "cost_model/catalogue.hpp"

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
  Calendar calendar;
  Catalogue prices;
};

}  // namespace sandfleet
