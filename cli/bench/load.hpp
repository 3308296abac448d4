// Sends a load to a daemon, from one thread, and times every run.
#pragma once

#include <vector>

#include "cli/bench/programs.hpp"
#include "cli/bench/sample.hpp"
#include "cli/bench/schedule.hpp"
#include "cli/bench/target.hpp"

namespace sandfleet::bench {

struct Load {
  Pacing pacing;
  Extent extent;                  // Ignored for a burst, which has its own size.
  std::vector<Program> programs;  // Sent in turn, over and over.
  int max_connections = 512;  // For an open loop. Further runs wait for a connection, and that wait counts as latency.
  Nanos reply_timeout = std::chrono::seconds(120);
};

// Blocks until each run has its sample. Throws if the daemon cannot be reached at the start, or if classify_reply does.
// A daemon that goes away later ends the load early.
[[nodiscard]] std::vector<Sample> run_load(const Load& load, const Target& target);

}  // namespace sandfleet::bench
