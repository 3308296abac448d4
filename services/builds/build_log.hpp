#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "async/clock.hpp"

namespace sandfleet {

// What a build has printed, in lines. Past 1 MiB, lines are left out, and only the latest few are added at the end.
class BuildLog {
 public:
  struct Line {
    WallTime at;
    std::string text;
  };

  explicit BuildLog(Clock& clock) : clock_(clock) {}

  void add(std::string text);
  // Adds the latest lines that had no room. Call it once, when the build ends.
  void close();

  [[nodiscard]] std::span<const Line> lines(std::size_t first, std::size_t most) const;

 private:
  Clock& clock_;
  std::vector<Line> lines_;
  std::size_t weight_ = 0;
  std::deque<Line> latest_;
};

// Cuts a program's output into lines of up to 4 KiB, and leaves out the empty ones. A carriage return ends a line too.
class LineCutter {
 public:
  [[nodiscard]] std::vector<std::string> cut(std::string_view output);

 private:
  std::string unfinished_;
};

}  // namespace sandfleet
