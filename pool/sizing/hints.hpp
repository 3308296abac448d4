#pragma once

#include <cstdint>
#include <map>

#include "core/time.hpp"

namespace sandfleet {

// The part of a Sizer that counts the runs which callers have announced, and which have neither come nor lapsed.
class Hints {
 public:
  void add(int runs, WallTime lapses_at);

  // Counts a run against the hint that would lapse first.
  void arrival();
  void advance(WallTime now);

  [[nodiscard]] std::int64_t runs() const { return runs_; }

 private:
  // Rounded to whole seconds, which bounds the size of the map.
  std::map<std::chrono::sys_seconds, std::int64_t> by_lapse_;
  std::int64_t runs_ = 0;
};

}  // namespace sandfleet
