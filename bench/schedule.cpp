#include "bench/schedule.hpp"

namespace sandfleet::bench {

std::optional<Nanos> Schedule::next() {
  const auto due = std::chrono::round<Nanos>(std::chrono::duration<double>(position_ / pacing_.per_second));
  if (!extent_.admits(index_, due)) return std::nullopt;
  ++index_;
  position_ += pacing_.poisson ? std::exponential_distribution<double>()(random_) : 1.0;
  return due;
}

}  // namespace sandfleet::bench
