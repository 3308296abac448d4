#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sandfleet {

// Whoever has asked for an image, and waits while it is made.
class BuildObserver {
 public:
  virtual ~BuildObserver() = default;

  // Called several times a second during a long step, such as "Fetching python:3.12", with the bytes that the step has
  // handled. It may throw, which ends the work.
  virtual void on_progress(const std::string& step, std::int64_t bytes) = 0;

  // What a Dockerfile's steps print.
  virtual void on_output(std::string_view text) = 0;
};

}  // namespace sandfleet
