#include "daemon/config/placement.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "cost_model/sandbox_memory.hpp"

namespace sandfleet {
namespace {

double in_gib(std::int64_t bytes) { return static_cast<double>(bytes) / kGiB; }

HostType host_type_of(const HostSettings& machine) {
  const Origin measured{"this machine"};
  return {"this machine",
          {machine.capacity.cores, measured},
          {in_gib(machine.capacity.total.bytes), measured},
          {machine.usd_per_hour, {"assumed from this machine's memory"}}};
}

// Scales a catalogue's host, with its vCPUs and prices, so that it can give `memory_gib` to sandboxes. No scaling is
// needed if that is from 3/4 to all of the host's memory.
HostType scaled_to_memory(HostType host, double memory_gib) {
  const double share = memory_gib / host.memory_gib.value;
  const double scale = share > 1 ? share : std::min(1.0, share / kSandboxShareOfMemory);
  if (scale == 1) return host;
  for (Quote* quote : {&host.vcpus, &host.usd_per_hour, &host.upfront_usd}) {
    *quote = {quote->value * scale, {host.name + ", in proportion to host.memory_mib"}};
  }
  return host;
}

void take_host(const Config& config, PlanTerms& terms) {
  HostType& host = terms.host;
  const HostCapacity& capacity = config.capacity;
  if (config.machine) host = host_type_of(*config.machine);
  if (const double memory_gib = in_gib(capacity.total.bytes); memory_gib > 0) {
    if (!config.machine) host = scaled_to_memory(config.prices.hosts.front(), memory_gib);
    host.memory_gib = {memory_gib, {"config"}};
  }
  if (config.host_usd_per_hour) {
    host.usd_per_hour = {*config.host_usd_per_hour, {"config"}};
    host.upfront_usd = {};
  }
  if (!capacity.reserves_whole_limits) terms.memory_overcommit = capacity.overcommit;
  terms.most_slots_per_host = capacity.total.sandboxes;
}

// A pod reserves all of its limits on a node.
void take_node(const NodePrice& node, PlanTerms& terms) {
  const Origin config{"config"};
  terms.host = {"node", {node.vcpus, config}, {in_gib(node.memory_bytes), config}, {node.usd_per_hour, config}};
  terms.memory_overcommit = terms.vcpu_overcommit = 1;
}

}  // namespace

std::vector<Template> movable_templates(const Config& config) {
  std::vector<Template> movable;
  std::ranges::copy_if(config.templates, std::back_inserter(movable), &Template::is_movable);
  return movable;
}

PlanTerms terms_for(const Config& config, std::span<const Template> templates, const CloudPrice& cloud) {
  PlanTerms terms = default_terms(cloud, config.prices, config.costs);
  take_host(config, terms);
  if (!templates.empty()) {
    const Template& first = templates.front();
    const Origin origin{"template " + first.name};
    terms.vcpus = {first.limits.cpu, origin};
    terms.memory_gib = {in_gib(first.limits.memory_bytes), origin};
    if (const auto image = first.images.find(cloud.name); image != first.images.end()) terms.image = image->second;
    terms.hit_target = {first.hit_target, origin};
    if (first.may_use_host() && std::ranges::none_of(first.backends, is_billed_as_host_share))
      take_node(config.cluster.node, terms);
    terms.most_warm_sandboxes = 0;
  }
  for (const Template& spec : templates) {
    terms.least_warm_sandboxes += spec.cloud_warm_min;
    terms.most_warm_sandboxes += spec.warm_max;
  }
  if (config.idle_usd_per_month && terms.cloud_usd_per_month() > 0) {
    const double affordable = std::floor(*config.idle_usd_per_month / terms.cloud_usd_per_month());
    terms.most_warm_sandboxes = std::min(terms.most_warm_sandboxes, std::max(affordable, terms.least_warm_sandboxes));
  }
  return terms;
}

PlanTerms terms_for_comparison(const Config& config) {
  if (!config.placement.clouds.empty()) return config.placement.clouds.front();
  const std::span<const Template> templates = config.templates;
  return terms_for(config, templates.first(templates.empty() ? 0 : 1), config.prices.clouds.front());
}

void read_placement(ConfigTable table, Config& config) {
  PlacementSettings& placement = config.placement;
  config.states_committed_hosts = table.has("committed_hosts");
  if (!config.clouds.empty() && !config.states_committed_hosts) {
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
  for (const Template& spec : config.templates) config.prices.images[spec.name] = spec.images;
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
      placement.clouds.push_back(terms_for(running, movable_templates(config), cloud.account.price));
  }
  std::ranges::stable_sort(placement.clouds, {}, &PlanTerms::cloud_usd_per_month);
}

void read_budget(ConfigTable table, BudgetCaps& caps) {
  caps = {table.number("cloud_usd_per_day", 0, 1e9), table.number("cloud_usd_per_month", 0, 1e9)};
  table.refuse_unknown_keys();
}

}  // namespace sandfleet
