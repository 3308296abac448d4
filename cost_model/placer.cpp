#include "cost_model/placer.hpp"

#include <algorithm>

#include "cost_model/capacity.hpp"

namespace sandfleet {
namespace {

constexpr double kSamplesInWindow = 96;
// Without `expected_runs_per_day`, a short history is spread over at least this part of the window, so that one burst
// is not taken for a trend.
constexpr double kLeastOfWindow = 0.25;

}  // namespace

LoadSample& LoadSample::operator+=(const LoadSample& other) {
  return *this = {seconds + other.seconds, runs + other.runs,   busy_s + other.busy_s,
                  vcpu_s + other.vcpu_s,   gib_s + other.gib_s, cloud_usd + other.cloud_usd};
}

Placer::Placer(PlacementSettings settings, PlacementHistory history) : history_(std::move(history)) {
  if (history_.samples.empty()) history_.samples.emplace_back();
  reload(std::move(settings));
}

void Placer::reload(PlacementSettings settings) {
  settings_ = std::move(settings);
  decide();
}

void Placer::observe(const LoadSample& sample) {
  history_.samples.back() += sample;
  if (history_.samples.back().seconds < to_seconds(settings_.window) / kSamplesInWindow) return;
  history_.samples.emplace_back();
  decide();
}

LoadSample Placer::measured() const {
  LoadSample all;
  for (const LoadSample& sample : history_.samples) all += sample;
  return all;
}

Workload Placer::workload() const {
  LoadSample load = measured();
  const double window_s = to_seconds(settings_.window);
  if (settings_.expected_runs_per_day) {
    const double unseen_s = std::max(0.0, window_s - load.seconds);
    const double runs = *settings_.expected_runs_per_day * unseen_s / 86'400;
    load += {unseen_s, runs, runs * settings_.expected_duration_s};
  }
  if (load.busy_s <= 0) return {.mean_duration_s = settings_.expected_duration_s};
  const double runs = std::max(1.0, load.runs);  // A lease may have begun before the window.
  return {.runs_per_day = runs * 86'400 / std::max(load.seconds, kLeastOfWindow * window_s),
          .mean_duration_s = load.busy_s / runs};
}

std::optional<PlanTerms> Placer::terms() const {
  if (settings_.clouds.empty()) return std::nullopt;
  const LoadSample load = measured();
  std::vector<PlanTerms> clouds = settings_.clouds;
  for (PlanTerms& cloud : clouds) {
    if (load.vcpu_s > 0 && load.gib_s > 0 && load.busy_s > 0) {
      cloud.vcpus.value = load.vcpu_s / load.busy_s;
      cloud.memory_gib.value = load.gib_s / load.busy_s;
    }
    if (cloud.slots_per_host() < 1) cloud.given_slots_per_host = Quote{1};
  }
  PlanTerms terms = std::ranges::min(clouds, {}, &PlanTerms::cloud_usd_per_month);
  terms.committed_hosts = {static_cast<double>(settings_.committed_hosts), {"config"}};
  // Scale the prices to what was really billed, because the provider may have billed other sizes than expected.
  if (const double listed_usd = terms.cloud.rate_of(terms.size_billed()) * load.busy_s; listed_usd > 0) {
    terms.cloud.usd_per_vcpu_second.value *= load.cloud_usd / listed_usd;
    terms.cloud.usd_per_gib_second.value *= load.cloud_usd / listed_usd;
  }
  return terms;
}

void Placer::decide() {
  std::deque<LoadSample>& samples = history_.samples;
  double seconds = measured().seconds;
  while (samples.size() > 1 && seconds - samples.front().seconds >= to_seconds(settings_.window)) {
    seconds -= samples.front().seconds;
    samples.pop_front();
  }

  std::optional<PlanTerms> now = terms();
  const Workload work = workload();
  hosts_until_upgrade_ = 0;
  if (!now || !work.is_within_limits()) {
    history_.hosts = std::max(1, settings_.committed_hosts);
    return;
  }
  const auto best_at = [&](double scale) {
    const double hosts = cheapest_option(work.at_volume(work.runs_per_day * scale), *now).hosts;
    return std::max(settings_.committed_hosts, static_cast<int>(hosts));
  };
  // The last decision stands if it is best at some volume within the hysteresis. A host can win and then lose again as
  // a warm pool steps up, so the present volume is tried as well as both margins.
  const int best = best_at(1);
  const auto [least, most] =
      std::minmax({best_at(1 / (1 + settings_.hysteresis)), best, best_at(1 / (1 - settings_.hysteresis))});
  history_.hosts = std::clamp(history_.hosts.value_or(best), least, most);

  if (cheapest_option(work, *now).plan.value_or(0) == 0) return;
  now->cloud.plans.resize(1);
  hosts_until_upgrade_ = best_at(1);
}

}  // namespace sandfleet
