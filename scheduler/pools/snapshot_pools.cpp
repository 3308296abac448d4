// The part of PoolRegistry that keeps the pools of snapshots. Each is on demand, and has its template's sizing goal.
#include <fmt/core.h>

#include "scheduler/pools/pool_registry.hpp"

namespace sandfleet {

OrRefusal<Pool*> PoolRegistry::home_of(const SnapshotSource& source) const {
  const Template& old = source.taken_from;
  return find(old.name).and_then([&old](const TemplatePools* pools) -> OrRefusal<Pool*> {
    if (Pool* home = pools->on(old.backend)) return home;
    return refuse(RefusalCode::template_unavailable,
                  fmt::format("template {} no longer has the backend {}", old.name, old.backend));
  });
}

OrRefusal<const TemplatePools*> PoolRegistry::find(const std::shared_ptr<const SnapshotSource>& snapshot,
                                                   WallTime now) {
  const OrRefusal<Pool*> home = home_of(*snapshot);
  if (!home) return tl::make_unexpected(home.error());
  SnapshotPool& entry = snapshots_[{snapshot->name, snapshot->restored_bytes > 0}];
  if (!entry.pool) {
    entry.source = snapshot;
    entry.pool = std::make_unique<Pool>(std::make_shared<const Template>(snapshot->spec_under(*(*home)->spec)),
                                        (*home)->site_state());
    provision_anew(*entry.pool);
    follow_template(entry, now);
  }
  return &entry.pools;
}

void PoolRegistry::follow_template(SnapshotPool& entry, WallTime now) {
  Pool& pool = *entry.pool;
  const OrRefusal<Pool*> home = home_of(*entry.source);
  if (!home) {
    entry.pools.pools.clear();
    if (!std::exchange(pool.is_removed, true)) outdate(pool, now);
    return;
  }
  pool.home = *home;
  update_pool(pool, std::make_shared<const Template>(entry.source->spec_under(*pool.home->spec)), now);
  entry.pools = {pool.spec, {&pool}};
}

int PoolRegistry::ready_from_snapshot(const std::string& name) const {
  int ready = 0;
  for (const bool restores : {false, true}) {
    if (const auto found = snapshots_.find({name, restores}); found != snapshots_.end())
      ready += static_cast<int>(found->second.pool->ready.size());
  }
  return ready;
}

void PoolRegistry::forget_snapshot(const std::string& name, WallTime now) {
  for (const bool restores : {false, true}) {
    const auto entry = snapshots_.extract({name, restores});
    if (!entry) continue;
    Pool& pool = *forgotten_.emplace_back(std::move(entry.mapped().pool));
    pool.is_removed = true;
    outdate(pool, now);
    fleet_.discard_outdated(pool, /*leave=*/0);
  }
}

void PoolRegistry::delete_forgotten_pools() {
  std::erase_if(forgotten_, [this](const std::unique_ptr<Pool>& pool) {
    if (pool->is_empty()) dormancy_.forget(*pool);
    return pool->is_empty();
  });
}

}  // namespace sandfleet
