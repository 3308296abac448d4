// Which of a template's pools a lease should wait in.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/outcome.hpp"
#include "core/time.hpp"

namespace sandfleet {

// From best to worst. A lease would be refused in either of the last two.
enum class Availability : std::uint8_t { open, full, failing, over_budget, hopeless };

struct Candidate {
  std::size_t pool = 0;
  bool is_billed_by_provider = false;
  double usd_per_second = 0;
  Availability availability = Availability::open;
  Duration wait{};  // If it is open, or is the host and full.
  bool needs_start = false;
};

struct Destination {
  std::size_t pool = 0;
  PlacementReason reason = PlacementReason::pinned;
};

// The preferred side first. The host's keep the template's order, and the clouds go by price.
void rank(std::vector<Candidate>& candidates, bool prefers_host);

// `usual` is the reason for the first of them, of which there must be one.
[[nodiscard]] Destination choose_route(std::span<const Candidate> ranked, PlacementReason usual,
                                       std::optional<Duration> longest_wait);

}  // namespace sandfleet
