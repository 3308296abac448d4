#pragma once

#include "cost_model/placer.hpp"
#include "scheduler/placement/load_sampler.hpp"

namespace sandfleet {

// Where one lease would best be served. It is settled once, when the lease arrives.
struct PlacementPreference {
  bool prefers_host = true;                          // The operator's own sites, as against a cloud.
  PlacementReason reason = PlacementReason::pinned;  // Recorded if the lease gets its first choice.
  std::vector<const SiteState*> sites_to_avoid;      // Unless that leaves it no site.
  std::optional<Duration> longest_wait;
};

struct PlacementStatus {
  Placer placer;
  PlacementReason reason = PlacementReason::pinned;  // For work that may go to a cloud, and gets its first choice.
  int hosts_wanted = 1;
  std::vector<std::string> host_needed_for;
};

// Decides whether work should go to the operator's own sites or to a cloud, by feeding the live load to the break-even
// model (Placer). It knows nothing of the room at this instant; RoutingRound adds that. The scheduler owns it.
class PlacementPolicy {
 public:
  PlacementPolicy(Clock& clock, const PoolRegistry& registry, PlacementSettings settings, PlacementHistory history);

  void reload(PlacementSettings settings) { placer_.reload(std::move(settings)); }

  // Tells the model of the load since the last call.
  void observe_load();

  // Call once for each lease, as it moves the template's turns on.
  [[nodiscard]] PlacementPreference next_preference(const TemplatePools& pools);

  // For a template with a choice of backends: the role of each of its pools, in their order.
  [[nodiscard]] std::vector<PoolRole> roles(const TemplatePools& pools) const;

  [[nodiscard]] const PlacementHistory& history() const { return placer_.history(); }
  [[nodiscard]] PlacementStatus status() const;

 private:
  [[nodiscard]] PlacementReason usual_reason(bool is_movable) const;
  [[nodiscard]] bool is_out_of_service(const Pool& pool) const;
  [[nodiscard]] std::optional<std::string> need_for_host(const TemplatePools& pools) const;
  [[nodiscard]] std::vector<std::string> needs_of_templates() const;

  Clock& clock_;
  const PoolRegistry& registry_;
  Placer placer_;
  LoadSampler sampler_;
  std::map<const TemplatePools*, double>
      host_turns_owed_;  // How far the host is behind its share of a template's leases.
};

}  // namespace sandfleet
