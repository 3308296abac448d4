// Which of a template's pools a lease should wait in.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/outcome.hpp"
#include "core/time.hpp"

namespace sandfleet {

// From best to worst. A pool that is over_budget or hopeless would refuse the lease.
enum class Availability : std::uint8_t { open, full, failing, over_budget, hopeless };

// One of the pools that could serve the lease.
struct Candidate {
  std::size_t pool = 0;
  bool is_billed_by_provider = false;
  double usd_per_second = 0;
  Availability availability = Availability::open;
  Duration wait{};  // The expected wait for a sandbox. Set if the pool is open, or is on the host's side and full.
  bool needs_start = false;
};

struct Destination {
  std::size_t pool = 0;
  PlacementReason reason = PlacementReason::pinned;
};

// Sorts the preferred side first. Pools on the host's side keep the template's order, and clouds go by price.
void rank(std::vector<Candidate>& candidates, bool prefers_host);

// `ranked` must not be empty. `usual` is the reason to report if its first candidate is chosen. `longest_wait` is the
// run's `max_wait_s`, if it has one.
[[nodiscard]] Destination choose_route(std::span<const Candidate> ranked, PlacementReason usual,
                                       std::optional<Duration> longest_wait);

}  // namespace sandfleet
