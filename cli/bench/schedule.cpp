#include "cli/bench/schedule.hpp"

namespace sandfleet::bench {

std::optional<Nanos> Schedule::next() {
  if (given_) {
    if (index_ == std::ssize(*given_) || !extent_.admits(index_, (*given_)[index_])) return std::nullopt;
    return (*given_)[index_++];
  }
  const auto due = std::chrono::round<Nanos>(std::chrono::duration<double>(position_ / pacing_.per_second));
  if (!extent_.admits(index_, due)) return std::nullopt;
  ++index_;
  position_ += pacing_.poisson ? std::exponential_distribution<double>()(random_) : 1.0;
  return due;
}

}  // namespace sandfleet::bench
