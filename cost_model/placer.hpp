// How many hosts the recent load pays for. docs/placement.md gives the method.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "cost_model/plan_terms.hpp"
#include "cost_model/workload.hpp"

namespace sandfleet {

struct PlacementSettings {
  int committed_hosts = 1;
  std::optional<double> local_share;  // The share of movable work that tries the host first. Overrides the model.
  Duration window = std::chrono::hours(24);
  double hysteresis = 0.05;  // How far the volume must pass a point where the best number of hosts changes.
  std::optional<double> expected_runs_per_day;
  double expected_duration_s = 60;
  std::vector<PlanTerms> clouds;  // The terms of each cloud that some template may move to.
};

// Sums over the leases that could have run on the host or in a cloud, for a stretch of the daemon's running time.
struct LoadSample {
  double seconds = 0;
  double runs = 0;
  double busy_s = 0;
  double vcpu_s = 0;
  double gib_s = 0;
  double cloud_usd = 0;  // What the busy time would cost, with each lease in its cheapest cloud.

  LoadSample& operator+=(const LoadSample& other);
};

// The part of a Placer's state that is saved across restarts.
struct PlacementHistory {
  std::deque<LoadSample> samples;  // Oldest first.
  std::optional<int> hosts;        // The last decision.
};

// Decides from the recent load how many hosts are worth their price, by the cost function that `sandfleet plan` uses.
// The scheduler's PlacementPolicy owns one for the daemon's life, and feeds it the load through `observe`.
class Placer {
 public:
  Placer(PlacementSettings settings, PlacementHistory history);

  void reload(PlacementSettings settings);
  void observe(const LoadSample& sample);

  [[nodiscard]] const PlacementSettings& settings() const { return settings_; }
  [[nodiscard]] const PlacementHistory& history() const { return history_; }

  // The number of hosts that the model wants, which is never fewer than are committed.
  [[nodiscard]] int hosts() const { return history_.hosts.value_or(1); }

  // If the cheapest option needs a larger cloud plan than the one held: the hosts that the load needs until that
  // upgrade. Otherwise 0.
  [[nodiscard]] int hosts_until_upgrade() const { return hosts_until_upgrade_; }

  // The share of movable work that should try the host first.
  [[nodiscard]] double local_share() const { return settings_.local_share.value_or(hosts() > 0 ? 1 : 0); }

  [[nodiscard]] LoadSample measured() const;
  [[nodiscard]] Workload workload() const;

  // The terms of the cheapest cloud, for the mean size of the measured work. Nothing if there is no cloud to move to.
  [[nodiscard]] std::optional<PlanTerms> terms() const;

 private:
  void decide();

  PlacementSettings settings_;
  PlacementHistory history_;
  int hosts_until_upgrade_ = 0;
};

}  // namespace sandfleet
