#include "pool/sizing/hints.hpp"

namespace sandfleet {

void Hints::add(int runs, WallTime lapses_at) {
  if (runs == 0) return;
  by_lapse_[std::chrono::ceil<std::chrono::seconds>(lapses_at)] += runs;
  runs_ += runs;
}

void Hints::arrival() {
  if (by_lapse_.empty()) return;
  --runs_;
  if (--by_lapse_.begin()->second == 0) by_lapse_.erase(by_lapse_.begin());
}

void Hints::advance(WallTime now) {
  for (; !by_lapse_.empty() && by_lapse_.begin()->first <= now; by_lapse_.erase(by_lapse_.begin())) {
    runs_ -= by_lapse_.begin()->second;
  }
}

}  // namespace sandfleet
