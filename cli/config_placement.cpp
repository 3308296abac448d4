#include "cli/config_placement.hpp"

#include <cmath>
#include <utility>

namespace sandfleet {
namespace {

void take_host(const Config& config, PlanTerms& terms) {
  if (config.host_usd_per_hour) {
    terms.host.usd_per_hour = {*config.host_usd_per_hour, {"config"}};
    terms.host.upfront_usd = {};
  }
  const Load& total = config.capacity.total;
  const double overcommit = config.capacity.overcommit;
  if (total.bytes > 0) terms.lease_gib_per_host = static_cast<double>(total.bytes) / kGiB * overcommit;
  terms.most_slots_per_host = total.sandboxes;
}

void take_node(const NodePrice& node, const Limits& pod, PlanTerms& terms) {
  terms.host.usd_per_hour = {node.usd_per_hour, {"config"}};
  terms.host.upfront_usd = {};
  terms.given_slots_per_host = {std::floor((1 / node.share(pod.cpu, pod.memory_bytes)) + 1e-9), {"config"}};
}

}  // namespace

PlanTerms live_terms(const Config& config, const std::vector<Template>& templates, const CloudPrice& cloud) {
  PlanTerms terms = default_terms(cloud, config.prices, config.costs);
  terms.cloud.plans.resize(1);  // A daemon cannot upgrade.
  terms.counts_overheads = true;
  take_host(config, terms);

  terms.most_warm_sandboxes = 0;
  bool is_first = true;
  for (const Template& spec : templates) {
    if (!spec.is_movable()) continue;
    terms.least_warm_sandboxes += spec.cloud_warm_min;
    terms.most_warm_sandboxes += spec.warm_max;
    if (!std::exchange(is_first, false)) continue;
    const Origin origin{"template " + spec.name};
    terms.vcpus = {spec.limits.cpu, origin};
    terms.memory_gib = {static_cast<double>(spec.limits.memory_bytes) / kGiB, origin};
    terms.hit_target = {spec.hit_target, origin};
    if (std::ranges::none_of(spec.backends, is_on_host)) take_node(config.cluster.node, spec.limits, terms);
  }
  return terms;
}

PlanTerms terms_for_comparison(const Config& config) {
  const CloudPrice& cloud = config.prices.clouds.front();
  Template first = config.templates.empty() ? Template() : config.templates.front();
  first.backends.push_back(cloud.name);
  return live_terms(config, {first}, cloud);
}

void read_placement(ConfigTable table, Config& config) {
  PlacementSettings& placement = config.placement;
  if (!config.clouds.empty() && !table.has("committed_hosts")) {
    table.fail("committed_hosts",
               "is required once a cloud backend is set: 1 if this host is paid for whatever "
               "happens, or 0 if it can be released");
  }
  table.read_count("committed_hosts", placement.committed_hosts, 0, 100'000);
  placement.local_share = table.number("local_share", 0, 1);
  table.read_seconds("window_s", placement.window, 1);
  placement.hysteresis = table.number("hysteresis", 0, 0.5).value_or(placement.hysteresis);
  placement.expected_runs_per_day = table.number("expected_runs_per_day", 0, 1e9);
  placement.expected_duration_s =
      table.number("expected_duration_s", 0.001, 86'400).value_or(placement.expected_duration_s);
  table.refuse_unknown_keys();
  weigh_clouds(config, config);
}

void weigh_clouds(Config& config, const Config& running) {
  PlacementSettings& placement = config.placement;
  placement.clouds.clear();
  for (const CloudConfig& cloud : running.clouds) {
    const auto may_leave_for_it = [&](const Template& spec) {
      return spec.is_movable() && std::ranges::count(spec.backends, cloud.provider.name) > 0;
    };
    if (std::ranges::any_of(config.templates, may_leave_for_it))
      placement.clouds.push_back(live_terms(running, config.templates, cloud.account.price));
  }
  std::ranges::stable_sort(placement.clouds, {}, &PlanTerms::cloud_usd_per_month);
}

void read_budget(ConfigTable table, BudgetCaps& caps) {
  caps = {table.number("cloud_usd_per_day", 0, 1e9), table.number("cloud_usd_per_month", 0, 1e9)};
  table.refuse_unknown_keys();
}

}  // namespace sandfleet
