#pragma once

#include <string>

#include "async/workers.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {

// Keeps what the pools have learned across restarts. They can learn it again, so a fault here is only logged.
class LearnedFile {
 public:
  explicit LearnedFile(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] LearnedByTemplate read() const;

  // Off the event loop, and in the order of the calls.
  [[nodiscard]] Task<> write(LearnedByTemplate learned);

 private:
  std::string path_;
  Workers writer_{1};
};

}  // namespace sandfleet
