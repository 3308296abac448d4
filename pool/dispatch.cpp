#include "pool/dispatch.hpp"

#include <algorithm>
#include <utility>

#include "pool/pool_shares.hpp"

namespace sandfleet {
namespace {

// The working state of one plan_dispatch call. Each decision is subtracted from the planner's own copies of the views,
// so they always show what is still unclaimed.
class Planner {
 public:
  Planner(std::vector<PoolView> pools, SiteView host) : pools_(std::move(pools)), host_(host) {
    plan_.pools.resize(pools_.size());
  }

  // Finds a sandbox for the run at `place` in the queue, from pool `index`. Returns false if the run has to wait for
  // room, in which case no run behind it may take any.
  bool serve(std::size_t place, std::size_t index) {
    PoolView& pool = pools_[index];
    const bool needs_start = pool.ready == 0 && pool.starting == 0;
    if (needs_start && !may_start(index)) return true;  // A pool in backoff need not hold up the other pools.

    const std::int64_t whole_bytes = pool.lease_bytes + (pool.base == BaseState::in_use ? 0 : pool.base_bytes);
    if (whole_bytes > host_.most_lease_bytes) {
      plan_.lacks_room = true;
      plan_.awaited_bytes = std::max(plan_.awaited_bytes, whole_bytes);
      return true;
    }

    const Load need =
        needs_start ? Load{1, pool.lease_bytes + bytes_for_base(pool)} : Load{0, pool.lease_bytes - pool.warm_bytes};
    if (needs_start || pool.base == BaseState::idle) pool.base = BaseState::in_use;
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

  // Free memory can be negative, because a long-lived sandbox may be granted memory that unused sandboxes hold.
  void clear_deficit() {
    if (host_.free.bytes < 0) make_room({});
  }

  // Lowers the pools' targets to what the room and the idle budget allow, and discards the sandboxes above them.
  void trim() {
    // A pool that wants no sandbox still keeps its base for its next run. Only a waiting run can take that memory.
    Load room = room_for_unused();
    for (const PoolView& pool : pools_) {
      if (pool.base == BaseState::idle && pool.target == 0) room.bytes -= pool.base_bytes;
    }
    const std::vector<std::optional<Target>> shares = share_among_pools(pools_, room, host_.idle_usd_per_second);
    for (std::size_t index = 0; index < pools_.size(); ++index) {
      plan_.pools[index].share = shares[index];
      if (shares[index]) pools_[index].target = shares[index]->size;
      while (pools_[index].unused() > pools_[index].target) discard(index);
      const bool has_no_room = shares[index] && shares[index]->reason == TargetReason::host_full;
      if (has_no_room && pools_[index].target == 0 && is_base_spare(pools_[index])) stop_base(index);
    }
  }

  // Starts one sandbox for each pool in turn, so that no pool waits for another to fill.
  void refill() {
    plan_.has_refilled = true;
    for (bool has_started = true; std::exchange(has_started, false);) {
      for (std::size_t index = 0; index < pools_.size(); ++index) {
        PoolView& pool = pools_[index];
        const Load need{1, pool.warm_bytes + bytes_for_base(pool)};
        if (pool.unused() >= pool.target || !may_start(index) || !host_.free.covers(need)) continue;
        host_.free -= need;
        if (!pool.has_base()) pool.base = BaseState::idle;
        ++pool.starting;
        start(index);
        has_started = true;
      }
    }
  }

  void try_bases() {
    for (std::size_t index = 0; index < pools_.size(); ++index) {
      const PoolView& pool = pools_[index];
      if (!pool.wants_trial || pool.base == BaseState::resting) continue;
      if (!pool.has_base() && host_.free.bytes < pool.base_bytes) continue;
      host_.free.bytes -= bytes_for_base(pool);
      plan_.pools[index].try_base = true;
    }
  }

  Dispatch finish() && { return std::move(plan_); }

 private:
  static std::int64_t bytes_for_base(const PoolView& pool) { return pool.has_base() ? 0 : pool.base_bytes; }
  static bool is_base_spare(const PoolView& pool) { return pool.base == BaseState::idle && pool.unused() == 0; }

  int& starts_allowed(std::size_t index) { return pools_[pools_[index].backs_off_with.value_or(index)].may_start; }
  [[nodiscard]] bool may_start(std::size_t index) { return starts_allowed(index) > 0 && host_.may_start > 0; }

  void start(std::size_t index) {
    --host_.may_start;
    --starts_allowed(index);
    ++plan_.pools[index].start;
  }

  // Gives up one unused sandbox. A start under way goes first, because it is furthest from being of use.
  void discard(std::size_t index) {
    const bool is_starting = pools_[index].starting > 0;
    --(is_starting ? pools_[index].starting : pools_[index].ready);
    ++(is_starting ? plan_.pools[index].cancel : plan_.pools[index].evict);
  }

  void stop_base(std::size_t index) {
    pools_[index].base = BaseState::resting;
    plan_.pools[index].stop_base = true;
  }

  // The room that there would be with no unused sandbox and no idle base, once the stopping sandboxes are gone.
  [[nodiscard]] Load room_for_unused() const {
    Load room = host_.free;
    room += host_.stopping;
    for (const PoolView& pool : pools_) {
      room += {pool.unused(), (pool.unused() * pool.warm_bytes) + (pool.base == BaseState::idle ? pool.base_bytes : 0)};
    }
    return room;
  }

  // Discards unused sandboxes, least valuable first, and stops the bases that have none left, until `need` will fit.
  // Does nothing if giving up all of them would not be enough.
  void make_room(Load need) {
    const Load room = room_for_unused();
    if (!room.covers(need)) return;
    Load soon_free = host_.free;
    soon_free += host_.stopping;
    while (!soon_free.covers(need)) {
      const auto spare = std::ranges::find_if(pools_, is_base_spare);
      if (spare != pools_.end() && soon_free.bytes < need.bytes) {
        stop_base(spare - pools_.begin());
        soon_free.bytes += spare->base_bytes;
        continue;
      }
      const std::size_t index = least_worth_keeping(pools_, room);
      discard(index);
      soon_free += {1, pools_[index].warm_bytes};
    }
  }

  std::vector<PoolView> pools_;
  SiteView host_;
  Dispatch plan_;
};

}  // namespace

Dispatch plan_dispatch(std::vector<PoolView> pools, std::span<const std::size_t> queue, SiteView host,
                       DispatchScope scope) {
  Planner planner(std::move(pools), host);
  std::size_t place = 0;
  while (place < queue.size() && planner.serve(place, queue[place])) ++place;
  if (place == queue.size() && scope == DispatchScope::also_refill) {
    planner.clear_deficit();
    planner.trim();
    planner.refill();
    planner.try_bases();
  }
  return std::move(planner).finish();
}

}  // namespace sandfleet
