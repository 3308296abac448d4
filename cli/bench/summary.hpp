// The statistics of a finished load.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cli/bench/sample.hpp"

namespace sandfleet::bench {

// Percentiles are by nearest rank: each is a time that was really measured.
struct Distribution {
  std::size_t count = 0;
  Nanos p50{}, p90{}, p99{}, max{};
};

[[nodiscard]] Distribution distribution_of(std::vector<Nanos> times);

struct Summary {
  std::size_t sent = 0, ok = 0;
  Nanos elapsed{};  // Up to the last reply.
  double ok_per_second = 0;
  std::optional<double> warm_hit_rate;
  // These cover the runs that ran, whatever their status. Refusals are kept apart, because their speed would flatter
  // the rest.
  Distribution latency, hits, misses, since_due;
  Distribution refusal_latency, lateness;
  std::map<std::string, std::size_t> statuses, refusals, unanswered;
  std::set<std::size_t> failed_programs;  // The indices of the programs that ran and were not ok.
};

[[nodiscard]] Summary summarise(std::span<const Sample> samples);

}  // namespace sandfleet::bench
