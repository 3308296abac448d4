#include "cost_model/capacity.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace sandfleet {
namespace {

Deployment hosts_alone(const Workload& work, const PlanTerms& terms, double hosts, double overflow_share) {
  const double paid_for = std::max(hosts, terms.committed_hosts.value);
  Deployment deployment{.hosts = hosts,
                        .overflow_share = overflow_share,
                        .hosts_usd = paid_for * terms.host_usd_per_month(),
                        .operations_usd = paid_for > 0 ? terms.ops_usd_per_month.value : 0};
  if (hosts > 0) deployment.utilisation = work.load() * (1 - overflow_share) / (hosts * terms.slots_per_host());
  return deployment;
}

// Prices one workload under one set of terms, for any number of hosts. Both must outlive it.
class CostFunction {
 public:
  CostFunction(const Workload& work, const PlanTerms& terms)
      : work_(work),
        terms_(terms),
        peak_runs_(work.runs_at_once()),
        peak_creates_(work.runs_within(terms.cloud.create_window_s.value)) {}

  [[nodiscard]] Deployment at(double hosts) const {
    const Overflow overflow = work_.overflow(hosts, terms_.slots_per_host());
    Deployment mix = hosts_alone(work_, terms_, hosts, overflow.time_share);
    mix.cloud_busy = work_.load() * overflow.time_share;
    if (terms_.counts_overheads) add_overheads(mix, overflow.run_share);

    if (const double at_peak = std::ceil(peak_runs_ - (hosts * terms_.slots_per_host())); at_peak > 0) {
      mix.needs = {at_peak, std::ceil(peak_creates_ * at_peak / peak_runs_), work_.longest_run_s()};
    }
    mix.needs.sandboxes += std::ceil(mix.warm_sandboxes);
    mix.plan = terms_.counts_overheads ? plan_for(mix.needs) : 0;
    const CloudPlan& plan = terms_.cloud.plans[*mix.plan];
    mix.fee_usd = plan.usd_per_month.value;
    mix.is_feasible = !terms_.counts_overheads || limits_exceeded(mix.needs, plan, terms_).empty();

    mix.cloud_busy_usd = work_.load() * overflow.cost_share * terms_.cloud_usd_per_month();
    mix.cloud_starting_usd = mix.cloud_starting * terms_.unused_cloud_usd_per_month();
    mix.cloud_idle_usd = mix.cloud_idle * terms_.unused_cloud_usd_per_month();
    return mix;
  }

 private:
  void add_overheads(Deployment& mix, double run_share) const {
    const double start_s = terms_.cloud.cold_start_s.value;
    const double increment_s = to_seconds(terms_.cloud.billing_increment);
    // Rounding adds half of an increment on average, or what a short sandbox lacks of one whole increment.
    const double rounding_s = std::max(increment_s / 2, increment_s - start_s - work_.mean_duration_s);
    const double runs_per_second = work_.runs_per_second() * run_share;
    mix.warm_sandboxes = warm_sandboxes(mix.hosts, run_share);
    mix.cloud_starting = runs_per_second * (start_s + rounding_s);
    mix.cloud_idle = std::max(0.0, mix.warm_sandboxes - (runs_per_second * start_s));
  }

  [[nodiscard]] double warm_sandboxes(double hosts, double run_share) const {
    PoolGoal goal = terms_.pool_goal();
    if (hosts > 0) {
      // Overflow comes at the full rate, but only while the hosts are full. The hit target is for all runs, so a larger
      // share of the overflowing ones may miss.
      if (run_share <= goal.may_miss) return 0;
      goal.may_miss /= run_share;
      goal.least = 0;
    }
    if (terms_.given_warm_sandboxes) return terms_.given_warm_sandboxes->value;
    return goal.may_miss < 1 ? work_.pool_size(goal) : goal.least;
  }

  // The cheapest plan that allows `needs`. Where no plan meets some need, the cheapest with the highest limit on it.
  [[nodiscard]] std::size_t plan_for(const CloudNeeds& needs) const {
    const std::vector<CloudPlan>& plans = terms_.cloud.plans;
    const auto is_lifted_by_an_upgrade = [&](std::size_t held, const ExceededLimit& exceeded) {
      return std::any_of(plans.begin() + static_cast<std::ptrdiff_t>(held) + 1, plans.end(),
                         [&](const CloudPlan& upgrade) {
                           const std::vector<ExceededLimit> left = limits_exceeded(needs, upgrade, terms_);
                           const auto same = std::ranges::find(left, exceeded.limit, &ExceededLimit::limit);
                           return same == left.end() || same->allowed > exceeded.allowed;
                         });
    };
    std::size_t held = 0;
    while (std::ranges::any_of(limits_exceeded(needs, plans[held], terms_), [&](const ExceededLimit& exceeded) {
      return is_lifted_by_an_upgrade(held, exceeded);
    })) {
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

// Whether `option` can be carried out, and either costs less than `other` or is the only one of the two that can.
bool is_better(const Deployment& option, const Deployment& other) {
  return option.is_feasible && (!other.is_feasible || is_cheaper(option.usd(), other.usd()));
}

// Finds the volume at which `holds` becomes true. It must be false at `low` and true at `high`.
double bisect(double low, double high, const std::function<bool(double)>& holds) {
  while (high - low > high * 1e-8) {
    const double middle = (low + high) / 2;
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

}  // namespace

std::vector<ExceededLimit> limits_exceeded(const CloudNeeds& needs, const CloudPlan& plan, const PlanTerms& terms) {
  using enum ExceededLimit::Limit;
  const SandboxSize sold = terms.size_billed();
  std::vector<ExceededLimit> all{{sandboxes, needs.sandboxes, plan.max_sandboxes.value},
                                 {vcpus, needs.sandboxes * sold.vcpus, plan.max_vcpus.value},
                                 {memory_gib, needs.sandboxes * sold.memory_gib, plan.max_memory_gib.value},
                                 {creates, needs.creates, plan.max_creates.value},
                                 {lifetime_s, needs.lifetime_s, plan.max_lifetime_s.value}};
  std::erase_if(all, [](const ExceededLimit& each) { return each.needed <= each.allowed; });
  return all;
}

Deployment with_hosts(const Workload& work, const PlanTerms& terms, double hosts) {
  return CostFunction(work, terms).at(hosts);
}

// A trace, a warm pool or a plan's fee can give the cost several local minima, so this is a branch and bound. With more
// hosts the hosts' cost never falls and the cloud's never rises, which bounds the cost between any two counts.
Deployment cheapest_option(const Workload& work, const PlanTerms& terms) {
  const CostFunction cost(work, terms);
  Deployment best = cost.at(0);
  const auto consider = [&](const Deployment& option) {
    if (is_better(option, best)) best = option;
    return option;
  };
  const Deployment fewest = consider(cost.at(std::max(1.0, terms.committed_hosts.value)));
  const Deployment most = consider(cost.at(std::max(fewest.hosts, work.most_hosts(terms.slots_per_host()))));
  if (terms.counts_overheads) consider(all_local(work, terms));
  std::vector<std::pair<Deployment, Deployment>> ranges{{fewest, most}};
  for (std::size_t next = 0; next < ranges.size(); ++next) {
    const auto [low, high] = ranges[next];
    const bool may_hold_better = high.is_feasible && is_cheaper(low.own_usd() + high.cloud_usd(), best.usd());
    if (high.hosts - low.hosts < 2 || !may_hold_better) continue;
    const Deployment middle = consider(cost.at(std::floor((low.hosts + high.hosts) / 2)));
    ranges.insert(ranges.end(), {{low, middle}, {middle, high}});
  }
  return best;
}

Deployment all_local(const Workload& work, const PlanTerms& terms) {
  const double needed = work.hosts_for_waiting(terms.slots_per_host());
  return hosts_alone(work, terms, std::max(needed, terms.committed_hosts.value), 0);
}

std::optional<double> break_even_runs_per_day(const Workload& work, PlanTerms terms) {
  terms.committed_hosts = {};
  const bool is_slot_dearer = terms.host_usd_per_month() >= terms.slots_per_host() * terms.cloud_usd_per_month();
  if (is_slot_dearer && !terms.counts_overheads) return std::nullopt;
  const auto hosts_win = [&](double volume) { return cheapest_option(work.at_volume(volume), terms).hosts > 0; };
  const auto is_planned_for = [&](double volume) { return work.at_volume(volume).is_within_limits(); };
  constexpr double kLeastVolume = 0.01;
  if (hosts_win(kLeastVolume)) return 0;

  // No host can win before the cloud costs more than one host, or is past its limits.
  const Deployment one_host = hosts_alone(work, terms, 1, 0);
  const auto cloud_may_lose = [&](double volume) {
    return is_better(one_host, with_hosts(work.at_volume(volume), terms, 0));
  };
  double high = kLeastVolume;
  while (!cloud_may_lose(high)) {
    high *= 2;
    if (!is_planned_for(high)) return std::nullopt;
  }
  double low = high = bisect(high / 2, high, cloud_may_lose);

  // Above that volume hosts can win and then lose again, as a warm pool or a plan steps up, so bisection could miss the
  // first win. Volumes are tried in small steps instead, and in larger ones once the cloud costs as much as 20 hosts.
  while (!hosts_win(high)) {
    const bool is_near = with_hosts(work.at_volume(high), terms, 0).usd() < 20 * one_host.usd();
    low = std::exchange(high, high * (is_near ? 1.005 : 1.1));
    if (low < work.runs_per_day && work.runs_per_day < high && hosts_win(work.runs_per_day)) high = work.runs_per_day;
    if (!is_planned_for(high)) return std::nullopt;
  }
  return bisect(low, high, hosts_win);
}

}  // namespace sandfleet
