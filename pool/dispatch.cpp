#include "pool/dispatch.hpp"

#include <algorithm>
#include <utility>

#include "pool/share_out.hpp"

namespace sandfleet {
namespace {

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
    if (needs_start && !may_start(pool)) return true;  // Its pool is backing off, which need not hold up others.

    const Load need = needs_start ? Load{1, pool.lease_bytes} : Load{0, pool.lease_bytes - pool.warm_bytes};
    const bool is_ready = pool.ready > 0;
    if (!needs_start) --(is_ready ? pool.ready : pool.starting);
    if (!host_.free.covers(need)) {
      plan_.lacks_room = true;
      make_room(need);
      return false;
    }
    host_.free -= need;
    if (is_ready) plan_.grants.push_back(place);
    if (needs_start) start(index);
    return true;
  }

  void trim() {
    const std::vector<std::optional<Target>> shares = share_out(pools_, room_for_unused(), host_.idle_usd_per_second);
    for (std::size_t index = 0; index < pools_.size(); ++index) {
      plan_.pools[index].share = shares[index];
      if (shares[index]) pools_[index].target = shares[index]->size;
      while (pools_[index].unused() > pools_[index].target) discard(index);
    }
  }

  // A sandbox for each pool in turn, so that none waits for another to fill.
  void refill() {
    plan_.has_refilled = true;
    for (bool has_started = true; std::exchange(has_started, false);) {
      for (std::size_t index = 0; index < pools_.size(); ++index) {
        PoolView& pool = pools_[index];
        const Load need{1, pool.warm_bytes};
        if (pool.unused() >= pool.target || !may_start(pool) || !host_.free.covers(need)) continue;
        host_.free -= need;
        ++pool.starting;
        start(index);
        has_started = true;
      }
    }
  }

  Dispatch finish() && { return std::move(plan_); }

 private:
  [[nodiscard]] bool may_start(const PoolView& pool) const { return pool.may_start > 0 && host_.may_start > 0; }

  void start(std::size_t index) {
    --host_.may_start;
    --pools_[index].may_start;
    ++plan_.pools[index].start;
  }

  // The sandbox that is furthest from being of use.
  void discard(std::size_t index) {
    const bool is_starting = pools_[index].starting > 0;
    --(is_starting ? pools_[index].starting : pools_[index].ready);
    ++(is_starting ? plan_.pools[index].cancel : plan_.pools[index].evict);
  }

  [[nodiscard]] Load room_for_unused() const {
    Load room = host_.free;
    room += host_.stopping;
    for (const PoolView& pool : pools_) room += {pool.unused(), pool.unused() * pool.warm_bytes};
    return room;
  }

  // Discards unused sandboxes, the least worth first, unless even all of them would not do.
  void make_room(Load need) {
    const Load room = room_for_unused();
    if (!room.covers(need)) return;
    Load soon_free = host_.free;
    soon_free += host_.stopping;
    while (!soon_free.covers(need)) {
      const std::size_t index = least_worth_keeping(pools_, room);
      discard(index);
      soon_free += {1, pools_[index].warm_bytes};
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
