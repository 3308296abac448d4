#include "cli/commands/plan/sizes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace sandfleet {
namespace {

constexpr std::size_t kMostRunSizes = 100'000;

}  // namespace

void require_fit(const PlanTerms& terms, SandboxSize limits) {
  if (terms.slots_for(limits) >= 1) return;
  throw std::runtime_error(
      fmt::format("a sandbox of {:g} vCPUs and {:g} GiB does not fit on host {}: give --host or --slots-per-host",
                  limits.vcpus, limits.memory_gib, terms.host.name));
}

Trace::Size RunSizes::limits_of(const LedgerRun& run) {
  SandboxSize limits = {run.vcpus, static_cast<double>(run.memory_bytes) / kGiB};
  const SandboxSize recorded = limits;
  // For a run in a cloud the ledger has the provider's size. On a host that run would have its template's limits.
  if (is_billed_by_provider(run.backend)) {
    const auto spec = std::ranges::find(config_.templates, run.template_name, &Template::name);
    if (spec != config_.templates.end()) {
      limits = {spec->limits.cpu, static_cast<double>(spec->limits.memory_bytes) / kGiB};
    }
  }
  const Trace::Size size{static_cast<float>(limits.vcpus), static_cast<float>(limits.memory_gib)};
  if (is_given()) return size;

  const CloudPrice& cloud = terms_.cloud;
  const double seconds = to_seconds(std::max(run.duration, Duration(1)));
  BilledInLedger& billed = billed_[key_of(size)];
  billed.seconds += seconds;
  billed.size_seconds.add(run.backend == cloud.name
                              ? cloud.size_sold(recorded)
                              : cloud.size_billed(limits, config_.prices.image_of(run.template_name, cloud)),
                          seconds);
  return size;
}

RunsOfSize RunSizes::describe(Trace::Size size) const {
  RunsOfSize described{.limits = usual_};
  if (size.vcpus > 0 && !given_.vcpus) described.limits.vcpus = size.vcpus;
  if (size.memory_gib > 0 && !given_.memory_gib) described.limits.memory_gib = size.memory_gib;
  require_fit(terms_, described.limits);
  if (const auto noted = billed_.find(key_of(size)); noted != billed_.end()) {
    described.billed.add(noted->second.size_seconds, 1 / noted->second.seconds);
  } else {
    described.billed = terms_.cloud.size_billed(described.limits, terms_.image);
    // A template's CPU limit is only a cap, which an image with fewer vCPUs also keeps to. But a trace's vCPUs are what
    // the run really had, so the cloud must bill at least those.
    if (size.vcpus > 0 && described.limits.vcpus > described.billed.vcpus) {
      described.billed = terms_.cloud.size_sold({described.limits.vcpus, described.billed.memory_gib});
    }
  }
  return described;
}

void RunSizes::settle(const Trace& trace, const Origin& origin) {
  auto current = sizes_.end();
  for (const Trace::Arrival& run : trace.arrivals) {
    const Key key = key_of(run.size);
    if (current == sizes_.end() || current->first != key) current = sizes_.find(key);
    if (current == sizes_.end()) current = sizes_.emplace(key, describe(run.size)).first;
    current->second.runs += 1;
    current->second.seconds += to_seconds(run.duration);
    if (sizes_.size() > kMostRunSizes) {
      throw std::runtime_error("the runs have over 100,000 different sizes: give their limits, and not what they used");
    }
  }

  const auto takes_own = [&](const std::optional<Quote>& given, float Key::* figure) {
    return !given && std::ranges::any_of(sizes_, [&](const auto& entry) { return entry.first.*figure > 0; });
  };
  const bool has_vcpus = takes_own(given_.vcpus, &Key::first);
  const bool has_memory = takes_own(given_.memory_gib, &Key::second);
  if (!has_vcpus && !has_memory) return;
  std::vector<RunsOfSize> all;
  all.reserve(sizes_.size());
  for (const auto& [key, runs] : sizes_) all.push_back(runs);
  terms_.take_sizes(all);
  if (has_vcpus) terms_.vcpus.origin = origin;
  if (has_memory) terms_.memory_gib.origin = origin;
  if (!billed_.empty()) terms_.image.clear();  // Each run was priced with its own template's image.
}

RunWeight RunSizes::weigh(Trace::Size size) const {
  const RunsOfSize& runs = sizes_.at(key_of(size));
  return {terms_.slots_for(runs.limits), terms_.cloud.rate_of(runs.billed)};
}

}  // namespace sandfleet
