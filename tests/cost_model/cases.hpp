#pragma once

#include <random>

#include "cost_model/plan_terms.hpp"
#include "cost_model/workload.hpp"

namespace sandfleet::test {

inline PlanTerms usual_terms(std::size_t provider = 0) {
  const Catalogue catalogue = built_in_catalogue();
  return default_terms(catalogue.clouds.at(provider), catalogue, {});
}

// Batches of runs arrive independently of each other, and each run's length is exponential.
inline Workload random_workload(int seed, int batches, int batch_size, double batches_per_s, double mean_s) {
  std::mt19937_64 random(seed);
  std::exponential_distribution gap(batches_per_s);
  std::exponential_distribution length(1 / mean_s);
  Trace trace{.has_durations = true};
  Duration now{};
  for (int run = 0; run < batches * batch_size; ++run) {
    if (run % batch_size == 0) now += from_seconds(gap(random));
    trace.arrivals.push_back({now, from_seconds(length(random))});
  }
  return replayed_workload(std::make_shared<Replay>(std::move(trace), now), 1);
}

}  // namespace sandfleet::test
