#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

// Overwrites secrets with stars in a text that comes in pieces. The length stays the same, and so does a reply's
// Content-Length.
//
// What is held back for the next piece must not depend on a secret's letters: the reader sees the pieces' sizes, and
// could guess one letter at a time. Nothing up to a line's end is held back, so a stream of events is not delayed.
class StreamMask {
 public:
  explicit StreamMask(std::vector<std::string> secrets) : secrets_(std::move(secrets)) {}

  // Returns what can be passed on by now, which with `is_last` is everything.
  [[nodiscard]] std::string take(std::string_view piece, bool is_last);

 private:
  std::vector<std::string> secrets_;  // Each is one line, and not empty.
  std::string held_;
  std::string held_masked_;  // A secret that has been found may overlap the start of another.
};

}  // namespace sandfleet
