#include "pool/dispatch.hpp"

#include <algorithm>
#include <utility>

namespace sandfleet {
namespace {

int unused(const PoolView& pool) { return pool.ready + pool.starting; }

// Its views count down to what no waiting run has a claim on.
class Planner {
 public:
  Planner(std::vector<PoolView> pools, HostView host) : pools_(std::move(pools)), host_(host) {
    plan_.pools.resize(pools_.size());
  }

  // False if the run lacks room, in which case nothing behind it may take any.
  bool serve(std::size_t place, std::size_t index) {
    PoolView& pool = pools_[index];
    const bool needs_start = pool.ready == 0 && pool.starting == 0;
    if (needs_start && pool.may_start == 0) return true;  // Its pool is backing off, which need not hold up others.

    const Load need = needs_start ? Load{1, pool.lease_bytes} : Load{0, pool.lease_bytes - pool.warm_bytes};
    const bool is_ready = pool.ready > 0;
    if (!needs_start) --(is_ready ? pool.ready : pool.starting);
    if (!host_.free.covers(need)) {
      make_room(need);
      return false;
    }
    host_.free -= need;
    if (is_ready) plan_.grants.push_back(place);
    if (needs_start) start(index);
    return true;
  }

  void trim() {
    for (std::size_t index = 0; index < pools_.size(); ++index) {
      while (unused(pools_[index]) > pools_[index].target) discard(index);
    }
  }

  // A sandbox for each pool in turn, so that a small host is shared out evenly.
  void refill() {
    for (bool has_started = true; std::exchange(has_started, false);) {
      for (std::size_t index = 0; index < pools_.size(); ++index) {
        PoolView& pool = pools_[index];
        const Load need{1, pool.warm_bytes};
        if (unused(pool) >= pool.target || pool.may_start == 0 || !host_.free.covers(need)) continue;
        host_.free -= need;
        ++pool.starting;
        start(index);
        has_started = true;
      }
    }
  }

  Dispatch finish() && { return std::move(plan_); }

 private:
  void start(std::size_t index) {
    --pools_[index].may_start;
    ++plan_.pools[index].start;
  }

  // The sandbox that is furthest from being of use.
  void discard(std::size_t index) {
    const bool is_starting = pools_[index].starting > 0;
    --(is_starting ? pools_[index].starting : pools_[index].ready);
    ++(is_starting ? plan_.pools[index].cancel : plan_.pools[index].evict);
  }

  // Discards unused sandboxes, from the fullest pools first, unless even all of them would not do.
  void make_room(Load need) {
    Load soon_free = host_.free;
    soon_free += host_.stopping;
    Load at_best = soon_free;
    for (const PoolView& pool : pools_) at_best += {unused(pool), unused(pool) * pool.warm_bytes};
    if (!at_best.covers(need)) return;
    while (!soon_free.covers(need)) {
      const auto fullest = std::ranges::max_element(pools_, {}, unused);
      discard(fullest - pools_.begin());
      soon_free += {1, fullest->warm_bytes};
    }
  }

  std::vector<PoolView> pools_;
  HostView host_;
  Dispatch plan_;
};

}  // namespace

Dispatch plan_dispatch(std::vector<PoolView> pools, std::span<const std::size_t> queue, HostView host, Upkeep upkeep) {
  Planner planner(std::move(pools), host);
  std::size_t place = 0;
  while (place < queue.size() && planner.serve(place, queue[place])) ++place;
  if (place == queue.size() && upkeep == Upkeep::also_refill) {
    planner.trim();
    planner.refill();
  }
  return std::move(planner).finish();
}

}  // namespace sandfleet
