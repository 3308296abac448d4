#pragma once

#include <cstdint>
#include <map>

#include "core/time.hpp"

namespace sandfleet {

// Runs that callers have announced and that have neither come nor lapsed.
class Hints {
 public:
  void add(int runs, WallTime lapses_at);

  // It is taken for the one that would lapse first.
  void arrival();
  void advance(WallTime now);

  [[nodiscard]] std::int64_t runs() const { return runs_; }

 private:
  std::map<std::chrono::sys_seconds, std::int64_t> by_lapse_;  // Whole seconds bound its size.
  std::int64_t runs_ = 0;
};

}  // namespace sandfleet
