#pragma once

#include <map>
#include <string>

#include "core/bytes.hpp"
#include "core/time.hpp"

namespace sandfleet {

// The config's `[leases]`, except `max_share`, which is the scheduler's `long_lived_share`.
struct LeaseSettings {
  Duration longest_idle = std::chrono::hours(1);   // Without a call or a running command.
  bool ends_when_idle = false;                     // Otherwise an idle sandbox is paused.
  Duration longest_life = std::chrono::hours(24);  // Without its pauses.
  Duration longest_pause = std::chrono::days(7);   // A paused sandbox is kept this long, or to its expiry if later.
  std::map<std::string, std::string> aliases{{"base", "workspace"}, {"code-interpreter-v1", "workspace"}};
};

// The config's `[snapshots]`.
struct SnapshotSettings {
  Duration longest_life = std::chrono::days(90);
  double usd_per_gib_month = 0.08;  // About what a cloud's block storage costs.
};

inline constexpr int kMostVolumeMib = 1 << 20;  // The largest disk.

// The config's `[volumes]`.
struct VolumeSettings {
  std::int64_t usual_bytes = 5 * kGiB;  // The size of a volume whose client gives none.
  double usd_per_gib_month = 0.08;
};

}  // namespace sandfleet
