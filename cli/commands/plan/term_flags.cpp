#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <ranges>

#include "cli/commands/plan/flags.hpp"
#include "cli/flags/flag_range.hpp"
#include "cost_model/sandbox_memory.hpp"
#include "daemon/config/placement.hpp"
#include "daemon/data_folder.hpp"
#include "daemon/settings.hpp"

namespace sandfleet {
namespace {

// The entry of that name, or the first if `name` is empty.
template <typename Entry>
const Entry& named(const std::vector<Entry>& entries, const char* flag, const std::string& name) {
  const auto found = name.empty() ? entries.begin() : std::ranges::find(entries, name, &Entry::name);
  if (found != entries.end()) return *found;
  throw std::runtime_error(fmt::format("{}: there is no {:?}; there are: {}", flag, name,
                                       fmt::join(entries | std::views::transform(&Entry::name), ", ")));
}

}  // namespace

Config config_for_plans(const std::string& file, const std::vector<std::string>& data_dirs) {
  const Config config = load_config(file, DataFolder(data_dirs.empty() ? "" : data_dirs.front()).templates_path());
  return file.empty() ? config : on_this_machine(config);
}

std::optional<Quote> NumberFlag::get() const {
  if (!value_) return std::nullopt;
  if (is_whole_ && *value_ != std::floor(*value_))
    throw std::runtime_error(fmt::format("{} must be a whole number, not {}", name_, *value_));
  return Quote{in_range(name_.c_str(), *value_, least_, most_), {name_}};
}

void PlanTermFlags::declare(Flags& flags) {
  flags.add("--template NAME", &template_name_,
            "Take the sandbox's size, image and pool from a template, and only its runs from a ledger");
  vcpus_.declare(flags, "Every sandbox's vCPUs (each run's own, or 2)");
  memory_gib_.declare(flags, "Every sandbox's memory (each run's own, or 4)");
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

std::vector<Template> PlanTermFlags::templates_planned(const Config& config, bool is_from_ledger) const {
  if (template_name_.empty()) return movable_templates(config);
  // A ledger may have a template that the config no longer does.
  if (is_from_ledger && std::ranges::count(config.templates, template_name_, &Template::name) == 0) return {};
  return {named(config.templates, "--template", template_name_)};
}

// The terms at the provider that --provider names. Without the flag: the cheapest that the templates may use, or else
// the catalogue's first.
PlanTerms PlanTermFlags::terms_of_provider(const Config& config, const std::vector<Template>& templates) const {
  std::vector<CloudPrice> clouds;
  std::ranges::copy_if(config.prices.clouds, std::back_inserter(clouds), [&](const CloudPrice& cloud) {
    return std::ranges::any_of(templates,
                               [&](const Template& spec) { return std::ranges::count(spec.backends, cloud.name) > 0; });
  });
  if (clouds.empty() || !provider_.empty()) clouds = {named(config.prices.clouds, "--provider", provider_)};
  CloudPrice cloud = std::ranges::min(
      clouds, {}, [&](const CloudPrice& each) { return terms_for(config, templates, each).cloud_usd_per_month(); });
  if (!plan_.empty()) cloud.default_plan = named(cloud.plans, "--plan", plan_).name;
  return terms_for(config, templates, cloud);
}

void PlanTermFlags::apply_to_host(PlanTerms& terms, const Config& config) const {
  if (!host_.empty()) terms.host = offered_to_sandboxes(named(config.prices.hosts, "--host", host_));
  host_usd_.apply_to(terms.host.usd_per_hour);
  upfront_usd_.apply_to(terms.host.upfront_usd);
  term_months_.apply_to(terms.host.term_months);
  if (term_months_.get() && terms.host.upfront_usd.value == 0) {
    throw std::runtime_error("--host-term-months needs --host-upfront-usd, the price to spread over them");
  }
  terms.given_slots_per_host = slots_.get();
  ops_usd_.apply_to(terms.ops_usd_per_month);
  if (config.states_committed_hosts) {
    terms.committed_hosts = {static_cast<double>(config.placement.committed_hosts), {"config"}};
  }
  committed_.apply_to(terms.committed_hosts);
}

PlanTerms PlanTermFlags::terms(const Config& config, bool is_from_ledger) const {
  PlanTerms terms = terms_of_provider(config, templates_planned(config, is_from_ledger));
  if (const auto fee = plan_usd_.get()) {
    terms.cloud.plans.resize(1);
    terms.cloud.plans.front().usd_per_month = *fee;
  }
  cold_start_s_.apply_to(terms.cloud.cold_start_s);
  hit_target_.apply_to(terms.hit_target);
  terms.given_warm_sandboxes = cloud_warm_.get();
  if (hit_target_.get() && cloud_warm_.get()) {
    throw std::runtime_error("choose --hit-target, which sizes the warm pool, or --cloud-warm, which fixes its size");
  }
  apply_to_host(terms, config);

  vcpus_.apply_to(terms.vcpus);
  memory_gib_.apply_to(terms.memory_gib);
  if (vcpus_.get() || memory_gib_.get()) terms.image.clear();  // The image's size would otherwise override the flags.
  return terms;
}

std::vector<PlanTerms> PlanTermFlags::open_choices(const Config& config, bool is_from_ledger) const {
  std::vector<PlanTerms> choices;
  if (!plan_.empty() || plan_usd_.get() || !config.clouds.empty()) return choices;
  for (const CloudPrice& cloud : config.prices.clouds) {
    if (!provider_.empty() && provider_ != cloud.name) continue;
    PlanTermFlags chosen = *this;
    chosen.provider_ = cloud.name;
    chosen.plan_ = std::ranges::min(cloud.plans, {}, [](const auto& plan) { return plan.usd_per_month.value; }).name;
    choices.push_back(chosen.terms(config, is_from_ledger));
  }
  return choices;
}

}  // namespace sandfleet
