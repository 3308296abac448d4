#pragma once

#include <map>

#include "pool/route.hpp"
#include "scheduler/placement/placement_policy.hpp"

namespace sandfleet {

// The pool that a lease waits in, and why that one.
struct PoolChoice {
  Pool* pool = nullptr;
  PlacementReason reason = PlacementReason::pinned;
};

// Chooses a pool for each of the leases that wait at one instant, oldest first. It works on a copy of the counts, and
// each choice takes from the room that the next one sees. A dispatch makes one, and drops it at its end.
// docs/placement.md gives the rules.
class RoutingRound {
 public:
  RoutingRound(const PoolRegistry& registry, Instant now, bool is_ledger_writable);

  // `waited` is how long the lease has waited so far.
  [[nodiscard]] PoolChoice choose(const TemplatePools& pools, const PlacementPreference& preference, Duration waited);

 private:
  struct SiteRoom {
    SiteView view;  // Unused sandboxes and idle bases would give way, so their room counts as free.
    int waiting = 0;
  };

  [[nodiscard]] std::vector<Candidate> candidates(const TemplatePools& pools, const PlacementPreference& preference,
                                                  Duration waited) const;
  [[nodiscard]] Availability availability_of(const Pool& pool) const;
  [[nodiscard]] Duration wait_for_room(const Pool& pool) const;
  void take_room(const Pool& pool);

  Instant now_;
  std::map<const Pool*, PoolView> pools_;
  std::map<const SiteState*, SiteRoom> sites_;
};

}  // namespace sandfleet
