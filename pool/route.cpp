#include "pool/route.hpp"

#include <algorithm>

namespace sandfleet {
namespace {

PlacementReason reason_to_pass(Availability availability) {
  if (availability == Availability::full) return PlacementReason::overflow;
  return availability == Availability::over_budget ? PlacementReason::budget : PlacementReason::failover;
}

}  // namespace

void rank(std::vector<Candidate>& candidates, bool prefers_host) {
  std::ranges::stable_sort(candidates, {}, [prefers_host](const Candidate& each) {
    return std::pair(each.is_billed_by_provider == prefers_host, each.is_billed_by_provider ? each.usd_per_second : 0);
  });
}

Destination choose_route(std::span<const Candidate> ranked, PlacementReason usual,
                         std::optional<Duration> longest_wait) {
  const auto best = std::ranges::min_element(ranked, {}, &Candidate::availability);
  if (longest_wait && best->wait > *longest_wait) {
    const auto in_time = std::ranges::find_if(ranked, [&](const Candidate& each) {
      return each.availability == Availability::open && each.wait <= *longest_wait;
    });
    if (in_time != ranked.end()) return {in_time->pool, PlacementReason::max_wait};
  }
  // If the host will have room sooner than a cloud could start a sandbox, waiting for it is both faster and cheaper.
  const Candidate& first = ranked.front();
  const bool is_host_sooner = !first.is_billed_by_provider && first.availability == Availability::full &&
                              best->needs_start && first.wait < best->wait;
  if (is_host_sooner && !longest_wait) return {first.pool, usual};
  return {best->pool, best == ranked.begin() ? usual : reason_to_pass(ranked.front().availability)};
}

}  // namespace sandfleet
