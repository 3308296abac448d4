#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

// Overwrites secrets with stars in a text that comes in pieces. The length stays the same, and so does a reply's
// Content-Length. Only an end that may begin a secret is held back, so a stream of events is not delayed.
class StreamMask {
 public:
  explicit StreamMask(std::vector<std::string> secrets) : secrets_(std::move(secrets)) {}

  // Returns what can be passed on by now, which with `is_last` is everything.
  [[nodiscard]] std::string take(std::string_view piece, bool is_last);

 private:
  std::vector<std::string> secrets_;  // None is empty.
  std::string held_;
  std::string held_masked_;  // A secret that has been found may overlap the start of another.
};

}  // namespace sandfleet
