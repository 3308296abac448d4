#include "scheduler/capacity/long_lived_slots.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sandfleet {
namespace {

Load load_of_lease(const Pool& pool) { return {1, pool.footprint().slot_bytes}; }

Load room_for_long_lived(const SiteState& site, double share_of_site) {
  const Load capacity = site.site().capacity();
  Load room{static_cast<int>(capacity.sandboxes * share_of_site),
            static_cast<std::int64_t>(static_cast<double>(capacity.bytes) * share_of_site)};
  room -= site.book().long_lived_load();
  return room;
}

Refusal describe_full_share(const Pool& pool) {
  if (load_of_lease(pool).bytes == 0) {
    return {
        RefusalCode::limit_reached,
        fmt::format(
            "this host has its maximum number of concurrent sandboxes, {}: see leases.max_share and host.max_sandboxes",
            pool.site_state().book().long_lived_load().sandboxes)};
  }
  return {RefusalCode::limit_reached,
          fmt::format("this host has its maximum number of concurrent sandboxes, {}. Each counts for {} MiB: see "
                      "leases.max_share and {}",
                      pool.site_state().book().long_lived_load().sandboxes, load_of_lease(pool).bytes / kMiB,
                      pool.site().traits().capacity_setting)};
}

Refusal describe_no_pausing(const Template& spec, const std::deque<SiteState>& sites) {
  std::vector<std::string_view> able;
  std::ranges::copy_if(kBackendNames, std::back_inserter(able), [&sites](std::string_view name) {
    return std::ranges::any_of(
        sites, [name](const SiteState& site) { return site.traits().can_pause && site.site().has_backend(name); });
  });
  return {RefusalCode::unsupported,
          fmt::format("template {} has no backend that can pause a sandbox on expiry: only {} can", spec.name,
                      fmt::join(able, " and "))};
}

}  // namespace

OrRefusal<LongLivedSlots> take_long_lived_slots(const TemplatePools& pools, const std::deque<SiteState>& sites,
                                                double share_of_site, bool must_pause, bool is_replacement) {
  LongLivedSlots slots{.must_pause = must_pause};
  // All sites are considered, and not only the template's, as a reload may add a backend while the lease waits.
  for (const SiteState& site : sites) {
    if (must_pause && !site.traits().can_pause) slots.sites_to_avoid.push_back(&site);
  }

  bool may_use_cloud = false;
  bool is_memory_filled = false;
  const Pool* first_full = nullptr;
  for (const Pool* pool : pools.pools) {
    SiteState& site = pool->site_state();
    if (slots.by_site.contains(&site) || std::ranges::count(slots.sites_to_avoid, &site) > 0) continue;
    if (site.traits().is_billed_by_provider()) {
      may_use_cloud = true;
      continue;
    }
    const bool has_slot = room_for_long_lived(site, share_of_site).covers(load_of_lease(*pool));
    MemoryGrants* grants = site.memory_grants();
    if (is_replacement || (has_slot && (grants == nullptr || grants->has_room_for(pools.spec->limits.memory_bytes)))) {
      slots.by_site[&site] = site.book().take_long_lived_slot(load_of_lease(*pool));
      if (grants != nullptr) slots.expected.push_back(grants->expect(pool->footprint().warm_bytes));
      continue;
    }
    slots.sites_to_avoid.push_back(&site);
    is_memory_filled = is_memory_filled || has_slot;
    if (first_full == nullptr) first_full = pool;
  }

  slots.is_any_site_full = first_full != nullptr;
  if (!slots.by_site.empty() || may_use_cloud) return slots;
  if (is_memory_filled) {
    return refuse(RefusalCode::limit_reached,
                  "the processes and files of this host's sandboxes fill their share of its memory (leases.max_share)");
  }
  if (first_full != nullptr) return tl::make_unexpected(describe_full_share(*first_full));
  return tl::make_unexpected(describe_no_pausing(*pools.spec, sites));
}

bool is_share_nearly_taken(const TemplatePools& pools, double share_of_site) {
  constexpr int kSpareSandboxes = 8;
  return std::ranges::any_of(pools.pools, [&](const Pool* pool) {
    SiteState& site = pool->site_state();
    if (site.traits().is_billed_by_provider()) return false;
    const MemoryGrants* grants = site.memory_grants();
    return !room_for_long_lived(site, share_of_site * 3 / 4).covers(load_of_lease(*pool)) ||
           (grants != nullptr && !grants->has_room_for(kSpareSandboxes * pools.spec->limits.memory_bytes));
  });
}

}  // namespace sandfleet
