#include "cost_model/capacity.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cost_model/queueing.hpp"

namespace sandfleet {
namespace {

constexpr double kMayWait = 0.01;

Deployment hosts_alone(const Workload& work, const PlanTerms& terms, double hosts, double overflow_share) {
  const double paid_for = std::max(hosts, terms.committed_hosts.value);
  Deployment deployment{.hosts = hosts,
                        .overflow_share = overflow_share,
                        .hosts_usd = paid_for * terms.host_usd_per_month(),
                        .operations_usd = paid_for > 0 ? terms.ops_usd_per_month.value : 0};
  if (hosts > 0) deployment.utilisation = work.load() * (1 - overflow_share) / (hosts * terms.slots_per_host());
  return deployment;
}

class CostFunction {
 public:
  CostFunction(const Workload& work, const PlanTerms& terms)
      : work_(work),
        terms_(terms),
        peak_runs_(work.peak_runs()),
        peak_creates_(work.peak_arrivals(terms.cloud.create_window_s.value)) {}

  [[nodiscard]] Deployment at(double hosts) const {
    const double slots = hosts * terms_.slots_per_host();
    const Overflow overflow = work_.overflow(slots);
    Deployment mix = hosts_alone(work_, terms_, hosts, overflow.time_share);
    mix.cloud_busy = work_.load() * overflow.time_share;
    if (terms_.counts_overheads) add_overheads(mix, overflow.run_share);

    if (const double at_peak = peak_runs_ - slots; at_peak > 0) {
      mix.needs = {at_peak, std::ceil(peak_creates_ * at_peak / peak_runs_), work_.longest_run_s()};
    }
    mix.needs.sandboxes += mix.warm_sandboxes;
    mix.plan = terms_.counts_overheads ? plan_for(mix.needs) : 0;
    mix.fee_usd = terms_.cloud.plans[*mix.plan].usd_per_month.value;

    const double usd_each = terms_.cloud_usd_per_month();
    mix.cloud_busy_usd = mix.cloud_busy * usd_each;
    mix.cloud_starting_usd = mix.cloud_starting * usd_each;
    mix.cloud_idle_usd = mix.cloud_idle * usd_each;
    return mix;
  }

  // Enough that nothing overflows.
  [[nodiscard]] double most_hosts() const { return std::ceil(((2 * peak_runs_) + 100) / terms_.slots_per_host()); }

 private:
  void add_overheads(Deployment& mix, double run_share) const {
    const double start_s = terms_.cloud.cold_start_s.value;
    const double increment_s = to_seconds(terms_.cloud.billing_increment);
    const double rounding_s = std::max(increment_s / 2, increment_s - start_s - work_.mean_duration_s);
    const double runs_per_second = work_.runs_per_second() * run_share;
    mix.warm_sandboxes = std::max(warm_sandboxes(run_share), mix.hosts > 0 ? 0 : terms_.least_warm_sandboxes);
    mix.cloud_starting = runs_per_second * (start_s + rounding_s);
    mix.cloud_idle = std::max(0.0, mix.warm_sandboxes - (runs_per_second * start_s));
  }

  // Overflow comes at the full rate, for the share of the time that the hosts are full.
  [[nodiscard]] double warm_sandboxes(double run_share) const {
    const double may_miss = 1 - terms_.hit_target.value;
    if (run_share <= may_miss || work_.runs_per_day <= 0) return 0;
    if (terms_.given_warm_sandboxes) return terms_.given_warm_sandboxes->value;
    return std::min(terms_.most_warm_sandboxes,
                    work_.pool_for_missing(may_miss / run_share, terms_.cloud.cold_start_s.value));
  }

  // The cheapest that lifts every limit that any plan lifts.
  [[nodiscard]] std::size_t plan_for(const CloudNeeds& needs) const {
    const std::vector<CloudPlan>& plans = terms_.cloud.plans;
    const auto is_lifted_by_an_upgrade = [&](std::size_t held, const Breach& breach) {
      return std::any_of(plans.begin() + static_cast<std::ptrdiff_t>(held) + 1, plans.end(),
                         [&](const CloudPlan& upgrade) {
                           const std::vector<Breach> left = breaches(needs, upgrade, terms_);
                           const auto same = std::ranges::find(left, breach.limit, &Breach::limit);
                           return same == left.end() || same->allowed > breach.allowed;
                         });
    };
    std::size_t held = 0;
    while (std::ranges::any_of(breaches(needs, plans[held], terms_),
                               [&](const Breach& breach) { return is_lifted_by_an_upgrade(held, breach); })) {
      ++held;
    }
    return held;
  }

  const Workload& work_;
  const PlanTerms& terms_;
  double peak_runs_;
  double peak_creates_;
};

bool is_cheaper(double usd, double than_usd) { return usd < than_usd * (1 - 1e-12); }

}  // namespace

std::vector<Breach> breaches(const CloudNeeds& needs, const CloudPlan& plan, const PlanTerms& terms) {
  using enum Breach::Limit;
  const SandboxSize sold = terms.cloud.size_sold(terms.size());
  std::vector<Breach> all{{sandboxes, needs.sandboxes, plan.max_sandboxes.value},
                          {vcpus, needs.sandboxes * sold.vcpus, plan.max_vcpus.value},
                          {memory_gib, needs.sandboxes * sold.memory_gib, plan.max_memory_gib.value},
                          {creates, needs.creates, plan.max_creates.value},
                          {lifetime_s, needs.lifetime_s, plan.max_lifetime_s.value}};
  std::erase_if(all, [](const Breach& each) { return each.needed <= each.allowed; });
  return all;
}

Deployment with_hosts(const Workload& work, const PlanTerms& terms, double hosts) {
  return CostFunction(work, terms).at(hosts);
}

// A trace, a warm pool or a plan's fee can give the cost several dips, so this is a branch and bound: with more hosts
// the own part never falls and the cloud's never rises, which bounds the cost between any two counts.
Deployment cheapest_mix(const Workload& work, const PlanTerms& terms) {
  const CostFunction cost(work, terms);
  Deployment best = cost.at(0);
  const auto consider = [&](double hosts) {
    const Deployment mix = cost.at(hosts);
    if (is_cheaper(mix.usd(), best.usd())) best = mix;
    return mix;
  };
  const Deployment fewest = consider(std::max(1.0, terms.committed_hosts.value));
  std::vector<std::pair<Deployment, Deployment>> ranges{{fewest, consider(std::max(fewest.hosts, cost.most_hosts()))}};
  for (std::size_t next = 0; next < ranges.size(); ++next) {
    const auto [low, high] = ranges[next];
    if (high.hosts - low.hosts < 2 || !is_cheaper(low.own_usd() + high.cloud_usd(), best.usd())) continue;
    const Deployment middle = consider(std::floor((low.hosts + high.hosts) / 2));
    ranges.insert(ranges.end(), {{low, middle}, {middle, high}});
  }
  return best;
}

Deployment all_local(const Workload& work, const PlanTerms& terms) {
  const double needed = work.hosts_for_waiting(kMayWait, terms.slots_per_host());
  return hosts_alone(work, terms, std::max(needed, terms.committed_hosts.value), 0);
}

std::optional<double> break_even_runs_per_day(const Workload& work, const PlanTerms& terms) {
  const bool is_slot_dearer = terms.host_usd_per_month() >= terms.slots_per_host() * terms.cloud_usd_per_month();
  if (is_slot_dearer && !terms.counts_overheads && terms.committed_hosts.value == 0) return std::nullopt;
  const auto hosts_win = [&](double volume) { return cheapest_mix(work.at_volume(volume), terms).hosts > 0; };

  // Hosts can win, and lose again, as a warm pool or a plan steps up. So volumes are tried in small steps from where
  // the cloud's bill could first pay for a host, and in larger ones far beyond that.
  const double least_usd = with_hosts(work.at_volume(0), terms, 1).usd();
  const auto step_from = [&](double volume) {
    if (with_hosts(work.at_volume(2 * volume), terms, 0).usd() < least_usd) return 2.0;
    return with_hosts(work.at_volume(volume), terms, 0).usd() < 20 * least_usd ? 1.005 : 1.1;
  };
  double low = 0.01;
  if (hosts_win(low)) return 0;
  double high = low;
  do {
    low = std::exchange(high, high * step_from(high));
    if (low < work.runs_per_day && work.runs_per_day < high && hosts_win(work.runs_per_day)) high = work.runs_per_day;
    if (!work.at_volume(high).is_within_limits()) return std::nullopt;
  } while (!hosts_win(high));
  while (high - low > high * 1e-8) {
    const double middle = (low + high) / 2;
    (hosts_win(middle) ? high : low) = middle;
  }
  return high;
}

}  // namespace sandfleet
