#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "cli/config_placement.hpp"
#include "cli/flag_range.hpp"
#include "cli/plan_flags.hpp"

namespace sandfleet {
namespace {

// The first, if no name is given.
template <typename Entry>
const Entry& named(const std::vector<Entry>& entries, const char* flag, const std::string& name) {
  const auto found = name.empty() ? entries.begin() : std::ranges::find(entries, name, &Entry::name);
  if (found != entries.end()) return *found;
  throw std::runtime_error(fmt::format("{}: there is no {:?}; there are: {}", flag, name,
                                       fmt::join(entries | std::views::transform(&Entry::name), ", ")));
}

}  // namespace

std::optional<Quote> NumberFlag::get() const {
  if (!value_) return std::nullopt;
  if (is_whole_ && *value_ != std::floor(*value_))
    throw std::runtime_error(fmt::format("{} must be a whole number, not {}", name_, *value_));
  return Quote{in_range(name_.c_str(), *value_, least_, most_), {name_}};
}

void PlanTermFlags::declare(Flags& flags) {
  flags.add("--template NAME", &template_name_,
            "Take the sandbox's size from a template, and only its runs from a ledger");
  vcpus_.declare(flags, "A sandbox's vCPUs (2)");
  memory_gib_.declare(flags, "A sandbox's memory (4)");
  flags.add("--provider NAME", &provider_, "The cloud to compare with (e2b)");
  flags.add("--plan NAME", &plan_, "The provider's plan (pro)");
  plan_usd_.declare(flags, "The plan's fee, which no upgrade then changes");
  flags.add("--host NAME", &host_, "A host in the catalogue (m6i.4xlarge)");
  host_usd_.declare(flags, "A host's running price");
  upfront_usd_.declare(flags, "A host's price to buy or reserve, besides that");
  term_months_.declare(flags, "The months that the upfront price buys (36)");
  slots_.declare(flags, "Runs at once on a host (what fits)");
  ops_usd_.declare(flags, "The cost of operating any hosts (500)");
  committed_.declare(flags, "Hosts that are paid for whatever happens (0)");
  cold_start_s_.declare(flags, "The billed time that a cloud sandbox takes to start (1)");
  hit_target_.declare(flags, "The share of runs that are to find a warm sandbox (0.99)");
  cloud_warm_.declare(flags, "Warm cloud sandboxes (enough for that)");
}

PlanTerms PlanTermFlags::terms(const Config& config) const {
  const std::vector<PlanTerms>& live = config.placement.clouds;
  CloudPrice cloud = named(config.prices.clouds, "--provider",
                           provider_.empty() && !live.empty() ? live.front().cloud.name : provider_);
  if (!plan_.empty()) cloud.default_plan = named(cloud.plans, "--plan", plan_).name;
  PlanTerms terms =
      live.empty() ? default_terms(cloud, config.prices, config.costs) : live_terms(config, config.templates, cloud);
  if (const auto fee = plan_usd_.get()) {
    terms.cloud.plans.resize(1);
    terms.cloud.plans.front().usd_per_month = *fee;
  }
  cold_start_s_.apply_to(terms.cloud.cold_start_s);
  hit_target_.apply_to(terms.hit_target);
  terms.given_warm_sandboxes = cloud_warm_.get();

  if (!host_.empty()) {
    terms.host = named(config.prices.hosts, "--host", host_);
    terms.lease_gib_per_host.reset();
    terms.most_slots_per_host = kNoLimit;
  }
  host_usd_.apply_to(terms.host.usd_per_hour);
  upfront_usd_.apply_to(terms.host.upfront_usd);
  term_months_.apply_to(terms.host.term_months);
  terms.given_slots_per_host = slots_.get();
  ops_usd_.apply_to(terms.ops_usd_per_month);
  committed_.apply_to(terms.committed_hosts);

  if (const auto spec = std::ranges::find(config.templates, template_name_, &Template::name);
      spec != config.templates.end()) {
    const Origin origin{"template " + spec->name};
    terms.vcpus = {spec->limits.cpu, origin};
    terms.memory_gib = {static_cast<double>(spec->limits.memory_bytes) / kGiB, origin};
  }
  vcpus_.apply_to(terms.vcpus);
  memory_gib_.apply_to(terms.memory_gib);
  return terms;
}

void PlanTermFlags::settle_size(PlanTerms& terms, const Config& config, bool is_from_ledger) const {
  // A ledger may have a template that the config no longer does.
  if (!is_from_ledger) (void)named(config.templates, "--template", template_name_);
  vcpus_.apply_to(terms.vcpus);
  memory_gib_.apply_to(terms.memory_gib);
  if (terms.slots_per_host() >= 1) return;
  throw std::runtime_error(
      fmt::format("a sandbox of {:g} vCPUs and {:g} GiB does not fit on host {}: give --host or --slots-per-host",
                  terms.vcpus.value, terms.memory_gib.value, terms.host.name));
}

}  // namespace sandfleet
