#include "pool/pool_shares.hpp"

#include <algorithm>
#include <queue>

namespace sandfleet {
namespace {

// A sandbox that exists counts for this many times its worth. Without that, two pools of about equal need would pass a
// sandbox back and forth.
constexpr double kAdvantageOfExisting = 2;

// A pool's claim to its nth sandbox. Claims compare member by member, and the greater one wins.
struct Claim {
  bool is_within_min = false;
  double worth = 0;
  int place = 0;          // Minus n, so that among equal claims the emptier pool wins.
  bool has_base = false;  // Among equal claims a running base wins, because another would be slow to start.
  double worth_within_min = 0;
  std::size_t pool = 0;

  auto operator<=>(const Claim&) const = default;
};

// Beyond `warm_min`, a claim's worth is the waiting that the sandbox saves, divided by the largest share that it takes
// of any scarce resource: sandbox slots, memory or the idle budget.
Claim claim_of(std::span<const PoolView> pools, std::size_t index, int nth, Load room, double usd_per_second) {
  const PoolView& pool = pools[index];
  if (nth <= pool.warm_min) {
    // If two idle bases compete for the room, the less used one gives way.
    const double worth = nth == 1 && pool.base == BaseState::idle ? pool.worth_of(1) : 0;
    return {
        .is_within_min = true, .place = -nth, .has_base = pool.has_base(), .worth_within_min = worth, .pool = index};
  }
  const double share = std::max({1.0 / std::max(1, room.sandboxes),
                                 static_cast<double>(pool.warm_bytes) / std::max(1.0, static_cast<double>(room.bytes)),
                                 usd_per_second > 0 ? pool.idle_usd_per_second / usd_per_second : 0});
  const double advantage = nth <= pool.unused() ? kAdvantageOfExisting : 1;
  return {.worth = pool.worth_of(nth) * advantage / share, .place = -nth, .has_base = pool.has_base(), .pool = index};
}

bool all_fit(std::span<const PoolView> pools, Load room, double usd_per_second) {
  for (const PoolView& pool : pools) {
    if (pool.target > 0 && pool.base == BaseState::resting) return false;
    room -= pool.load_of_keeping(pool.target);
    usd_per_second -= pool.target * pool.idle_usd_per_second;
  }
  return room.covers({}) && usd_per_second >= 0;
}

}  // namespace

std::vector<std::optional<Target>> share_among_pools(std::span<const PoolView> pools, Load room,
                                                     double usd_per_second) {
  std::vector<std::optional<Target>> shares(pools.size());
  if (all_fit(pools, room, usd_per_second)) return shares;

  std::priority_queue<Claim> claims;
  const auto claim = [&](std::size_t index, int nth) {
    if (nth <= pools[index].target) claims.push(claim_of(pools, index, nth, room, usd_per_second));
  };
  for (std::size_t index = 0; index < pools.size(); ++index) claim(index, 1);

  Load room_left = room;
  double usd_left = usd_per_second;
  while (!claims.empty()) {
    const Claim best = claims.top();
    claims.pop();
    const PoolView& pool = pools[best.pool];
    const int nth = -best.place;
    const Load need = nth == 1 ? pool.load_of_keeping(1) : Load{1, pool.warm_bytes};
    if (!room_left.covers(need) || pool.base == BaseState::resting) {
      shares[best.pool] = {nth - 1, TargetReason::host_full};
    } else if (!best.is_within_min && pool.idle_usd_per_second > std::max(0.0, usd_left)) {
      shares[best.pool] = {nth - 1, TargetReason::idle_budget};
    } else {
      room_left -= need;
      usd_left -= pool.idle_usd_per_second;
      claim(best.pool, nth + 1);
    }
  }
  return shares;
}

std::size_t least_worth_keeping(std::span<const PoolView> pools, Load room) {
  std::vector<Claim> claims;
  for (std::size_t index = 0; index < pools.size(); ++index) {
    if (pools[index].unused() > 0) claims.push_back(claim_of(pools, index, pools[index].unused(), room, 0));
  }
  return std::ranges::min(claims, std::less()).pool;
}

}  // namespace sandfleet
