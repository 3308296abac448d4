#pragma once

#include <string>

#include "async/thread_pool.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {

// Keeps what the pools and the placement have learned across restarts. It can be learned again, so a fault here is only
// logged. The daemon owns it.
class LearnedTrafficFiles {
 public:
  explicit LearnedTrafficFiles(const std::string& data_folder)
      : pools_path_(data_folder + "/pools.json"), placement_path_(data_folder + "/placement.json") {}

  [[nodiscard]] LearnedTraffic read() const;

  // Writes off the event loop, and in the order of the calls.
  [[nodiscard]] Task<> write(LearnedTraffic learned);

 private:
  std::string pools_path_;
  std::string placement_path_;
  ThreadPool writer_{1};
};

}  // namespace sandfleet
