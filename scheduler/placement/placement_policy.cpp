#include "scheduler/placement/placement_policy.hpp"

#include <spdlog/spdlog.h>

#include "pool/route.hpp"

namespace sandfleet {

PlacementPolicy::PlacementPolicy(Clock& clock, const PoolRegistry& registry, PlacementSettings settings,
                                 PlacementHistory history)
    : clock_(clock), registry_(registry), placer_(std::move(settings), std::move(history)), sampler_(clock.now()) {}

void PlacementPolicy::observe_load() {
  if (placer_.settings().clouds.empty()) return;
  const std::optional<LoadSample> sample = sampler_.sample(registry_, clock_.now());
  if (!sample) return;
  const int hosts = placer_.hosts();
  placer_.observe(*sample);
  if (placer_.hosts() == hosts) return;
  spdlog::info("at {:.0f} runs a day, the load now pays for {} host(s)", placer_.workload().runs_per_day,
               placer_.hosts());
}

PlacementReason PlacementPolicy::usual_reason(bool is_movable) const {
  if (!is_movable) return PlacementReason::pinned;
  if (placer_.settings().local_share) return PlacementReason::local_share;
  if (placer_.settings().committed_hosts > 0) return PlacementReason::committed_host;
  return placer_.hosts() > 0 ? PlacementReason::above_break_even : PlacementReason::below_break_even;
}

// The host's share is given in turns and not by chance, so that it holds over few leases too.
PlacementPreference PlacementPolicy::next_preference(const TemplatePools& pools) {
  double& owed = host_turns_owed_[&pools];
  owed += placer_.local_share();
  const bool is_hosts_turn = owed >= 0.5;
  if (is_hosts_turn) owed -= 1;
  return {.prefers_host = is_hosts_turn, .reason = usual_reason(pools.spec->is_movable())};
}

bool PlacementPolicy::is_out_of_service(const Pool& pool) const {
  return pool.is_failing() || pool.refusal(clock_.now()).has_value();
}

std::vector<PoolRole> PlacementPolicy::roles(const TemplatePools& pools) const {
  std::vector<PoolRole> roles;
  std::vector<Candidate> usable;
  const double host_share = pools.spec->may_use_cloud() ? placer_.local_share() : 1;
  for (const Pool* pool : pools.pools) {
    const bool is_billed = pool->site().traits().is_billed_by_provider();
    if (!is_out_of_service(*pool)) usable.push_back({roles.size(), is_billed, pool->footprint().warm_usd_per_second});
    const PoolRole if_healthy = !is_billed && host_share == 0 ? PoolRole::drained : PoolRole::reserve;
    roles.push_back(pool->is_failing() ? PoolRole::probing : if_healthy);
  }
  // When the work is divided, each side has a first choice.
  for (const bool prefers_host : {true, false}) {
    if (usable.empty() || host_share == (prefers_host ? 0 : 1)) continue;
    rank(usable, prefers_host);
    roles[usable.front().pool] = PoolRole::first_choice;
  }
  return roles;
}

std::optional<std::string> PlacementPolicy::need_for_host(const TemplatePools& pools) const {
  if (!pools.spec->may_use_host()) return std::nullopt;
  if (!pools.spec->may_use_cloud()) return fmt::format("template {} cannot leave it", pools.spec->name);
  const auto can_replace_host = [this](const Pool* pool) {
    const RemoteLink* link = pool->site().remote_link();
    return pool->site().traits().is_billed_by_provider() && (link == nullptr || link->is_reachable()) &&
           !is_out_of_service(*pool);
  };
  if (std::ranges::any_of(pools.pools, can_replace_host)) return std::nullopt;
  return fmt::format("no cloud can take template {} now", pools.spec->name);
}

std::vector<std::string> PlacementPolicy::needs_of_templates() const {
  std::vector<std::string> needs;
  for (const TemplatePools* pools : registry_.templates()) {
    std::optional<std::string> need = need_for_host(*pools);
    if (!need) continue;
    if (needs.size() == kMostTemplatesNamed) {
      needs.emplace_back("further templates need it");
      break;
    }
    needs.push_back(std::move(*need));
  }
  return needs;
}

PlacementStatus PlacementPolicy::status() const {
  const PlacementSettings& settings = placer_.settings();
  PlacementStatus status{placer_, usual_reason(!settings.clouds.empty())};
  status.host_needed_for = needs_of_templates();
  int leases = 0;
  for (const SiteState& site : registry_.sites()) {
    if (site.traits().is_billed_by_provider()) continue;
    for (const Pool* pool : site.active_pools()) leases += pool->busy();
  }
  if (leases > 0) status.host_needed_for.push_back(fmt::format("{} lease(s) are on it", leases));
  if (settings.local_share > 0) status.host_needed_for.emplace_back("placement.local_share sends work to it");
  if (placer_.hosts_until_upgrade() > placer_.hosts())
    status.host_needed_for.emplace_back("the load is past the limits of the cloud plan that is held");
  const int by_model = settings.local_share == 0 ? settings.committed_hosts : placer_.hosts();
  status.hosts_wanted = std::max({by_model, placer_.hosts_until_upgrade(), status.host_needed_for.empty() ? 0 : 1});
  return status;
}

}  // namespace sandfleet
