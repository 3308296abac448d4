#pragma once

#include <random>

#include "cost_model/plan_terms.hpp"
#include "cost_model/traced_workload.hpp"

namespace sandfleet::test {

inline PlanTerms usual_terms(std::size_t provider = 0) {
  const Catalogue catalogue = built_in_catalogue();
  return default_terms(catalogue.clouds.at(provider), catalogue, {});
}

inline PlanTerms plain_terms() {
  PlanTerms terms = usual_terms();
  terms.counts_overheads = false;
  terms.host = built_in_catalogue().hosts.front();  // With all of its memory.
  return terms;
}

// Batches of runs arrive independently of each other, and each run's length is exponential.
inline Trace random_trace(int seed, int batches, int batch_size, double batches_per_s, double mean_s) {
  std::mt19937_64 random(seed);
  std::exponential_distribution gap(batches_per_s);
  std::exponential_distribution length(1 / mean_s);
  Trace trace{.has_durations = true};
  Duration now{};
  for (int run = 0; run < batches * batch_size; ++run) {
    if (run % batch_size == 0) now += from_seconds(gap(random));
    trace.arrivals.push_back({now, from_seconds(length(random))});
  }
  return trace;
}

// The trace's workload, over the time to its last arrival. The pool has a fixed size, because simulating the sizer is
// slow.
inline Workload workload_of(const Trace& trace, PlanTerms terms = usual_terms()) {
  terms.given_warm_sandboxes = Quote{1};
  return traced_workload(trace, trace.arrivals.back().at, terms);
}

}  // namespace sandfleet::test
