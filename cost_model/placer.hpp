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
  std::optional<double> local_share;  // Overrides the model.
  Duration window = std::chrono::hours(24);
  double hysteresis = 0.05;  // How far the volume must pass a point where the best number of hosts changes.
  std::optional<double> expected_runs_per_day;
  double expected_duration_s = 60;
  std::vector<PlanTerms> clouds;  // Those that some template may leave for.
};

// The leases that could have run on either side, over a stretch of the daemon's life.
struct LoadSample {
  double seconds = 0;
  double runs = 0;
  double busy_s = 0;
  double vcpu_s = 0;
  double gib_s = 0;
  double cloud_usd = 0;  // For the busy time, each in its cheapest cloud.

  LoadSample& operator+=(const LoadSample& other);
};

struct PlacementHistory {
  std::deque<LoadSample> samples;  // Oldest first.
  std::optional<int> hosts;
};

class Placer {
 public:
  Placer(PlacementSettings settings, PlacementHistory history);

  void reload(PlacementSettings settings);
  void observe(const LoadSample& sample);

  [[nodiscard]] const PlacementSettings& settings() const { return settings_; }
  [[nodiscard]] const PlacementHistory& history() const { return history_; }

  // By the model, and never fewer than are committed.
  [[nodiscard]] int hosts() const { return history_.hosts.value_or(1); }

  // The hosts that the load needs under the cloud plan that is held, if the cheapest option has a larger plan. Else 0.
  [[nodiscard]] int hosts_until_upgrade() const { return hosts_until_upgrade_; }

  // Of the work that may leave, what should go to the host first.
  [[nodiscard]] double local_share() const { return settings_.local_share.value_or(hosts() > 0 ? 1 : 0); }

  [[nodiscard]] LoadSample measured() const;
  [[nodiscard]] Workload workload() const;

  // Of the cheapest cloud, for the mean size of the work. Nothing if there is no cloud to go to.
  [[nodiscard]] std::optional<PlanTerms> terms() const;

 private:
  void decide();

  PlacementSettings settings_;
  PlacementHistory history_;
  int hosts_until_upgrade_ = 0;
};

}  // namespace sandfleet
