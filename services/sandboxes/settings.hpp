#pragma once

#include <map>
#include <string>

#include "core/time.hpp"

namespace sandfleet {

// The config's `[leases]`.
struct LeaseSettings {
  // How long a paused sandbox is kept, unless its expiry is later or it asked to be paused on expiry.
  Duration longest_idle = std::chrono::hours(1);
  Duration longest_life = std::chrono::hours(24);
  double most_of_host = 0.75;  // `max_share`, which the scheduler enforces.
  std::map<std::string, std::string> aliases{{"base", "workspace"}, {"code-interpreter-v1", "workspace"}};
};

}  // namespace sandfleet
