#pragma once

#include <map>
#include <string>

#include "core/time.hpp"

namespace sandfleet {

// The config's `[leases]`, except `max_share`, which is the scheduler's `long_lived_share`.
struct LeaseSettings {
  // How long a paused sandbox is kept, unless its expiry is later or it asked to be paused on expiry.
  Duration longest_idle = std::chrono::hours(1);
  Duration longest_life = std::chrono::hours(24);
  std::map<std::string, std::string> aliases{{"base", "workspace"}, {"code-interpreter-v1", "workspace"}};
};

}  // namespace sandfleet
