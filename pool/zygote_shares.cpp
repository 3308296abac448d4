#include "pool/zygote_shares.hpp"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <utility>

namespace sandfleet {
namespace {

// A zygote or a sandbox that exists counts for this many times its demand. Without that, tenants of equal demand would
// pass it back and forth.
constexpr double kAdvantageOfIncumbent = 2;

// A tenant that keeps its zygote, or all newcomers together.
struct Claimant {
  std::optional<std::size_t> zygote;  // None for the newcomers.
  double demand = 0;
  int unused = 0;
  int share = 0;

  // D'Hondt's rule, which divides whole sandboxes in proportion to demand.
  [[nodiscard]] double claim_to_next() const {
    return demand / (share + 1) * (share < unused ? kAdvantageOfIncumbent : 1);
  }
};

std::vector<Claimant> busiest_owners(std::span<const ZygoteView> zygotes) {
  std::vector<Claimant> owners;
  for (std::size_t index = 0; index < zygotes.size(); ++index) {
    const ZygoteView& zygote = zygotes[index];
    if (zygote.is_owned && zygote.demand > 0) owners.push_back({index, zygote.demand, zygote.unused});
  }
  std::ranges::sort(owners, {}, [zygotes](const Claimant& owner) {
    return std::pair(-owner.demand * (zygotes[*owner.zygote].is_kept ? kAdvantageOfIncumbent : 1), owner.zygote);
  });
  if (owners.size() > kMostKeptZygotes) owners.resize(kMostKeptZygotes);
  std::ranges::sort(owners, {}, &Claimant::zygote);
  return owners;
}

void divide_target(std::vector<Claimant>& claimants, const ZygoteGoal& goal) {
  for (int given = 0; given < goal.target; ++given)
    ++std::ranges::max_element(claimants, {}, &Claimant::claim_to_next)->share;
  if (goal.target == 0) return;
  const auto claim_to_first = [](const Claimant& each) { return each.share == 0 ? each.claim_to_next() : 0; };
  for (int given = goal.target; given < goal.warm_max; ++given) {
    Claimant& best = *std::ranges::max_element(claimants, {}, claim_to_first);
    if (best.share > 0) return;
    best.share = 1;
  }
}

// Keeps or adds `wanted` spare zygotes. Those that already have a sandbox are chosen first.
void choose_spares(std::span<const ZygoteView> zygotes, int wanted, std::vector<ZygoteShare>& shares) {
  constexpr ZygoteShare kSpare{.target = 1, .is_kept = true};
  for (const bool has_sandbox : {true, false}) {
    for (std::size_t index = 0; index < zygotes.size() && wanted > 0; ++index) {
      if (zygotes[index].is_owned || (zygotes[index].unused > 0) != has_sandbox) continue;
      shares[index] = kSpare;
      --wanted;
    }
  }
  shares.insert(shares.end(), wanted, kSpare);
}

// Gives one sandbox to each hint in turn, so that a large hint does not crowd out a small one.
std::vector<int> sandboxes_for_hints(std::span<const ZygoteView> zygotes, int most) {
  std::vector<int> given(zygotes.size());
  for (bool has_given = true; std::exchange(has_given, false);) {
    for (std::size_t index = 0; index < zygotes.size() && most > 0; ++index) {
      if (given[index] >= zygotes[index].hinted) continue;
      ++given[index];
      --most;
      has_given = true;
    }
  }
  return given;
}

}  // namespace

std::vector<ZygoteShare> share_among_zygotes(std::span<const ZygoteView> zygotes, const ZygoteGoal& goal) {
  std::vector<ZygoteShare> shares(zygotes.size());
  std::vector<Claimant> claimants = busiest_owners(zygotes);
  if (goal.newcomer_demand > 0) {
    const auto is_ready_spare = [](const ZygoteView& each) { return !each.is_owned && each.unused > 0; };
    const auto spares = static_cast<int>(std::ranges::count_if(zygotes, is_ready_spare));
    claimants.push_back({.demand = goal.newcomer_demand, .unused = spares});
  }
  // Before any tenant is served, the first zygote gets the whole target, because most pools will have one tenant.
  if (claimants.empty()) claimants.push_back({.zygote = 0, .demand = 1});

  const std::vector<int> hinted =
      sandboxes_for_hints(zygotes, std::min(goal.target, goal.warm_max - static_cast<int>(claimants.size())));
  const int taken = std::accumulate(hinted.begin(), hinted.end(), 0);
  const int room = std::max(goal.target, goal.warm_max) - taken;
  divide_target(claimants, {.target = std::min(goal.target, room), .warm_max = room});
  for (const Claimant& claimant : claimants) {
    if (claimant.zygote) {
      shares[*claimant.zygote] = {claimant.share, true};
    } else {
      choose_spares(zygotes, claimant.share, shares);
    }
  }
  for (std::size_t index = 0; index < hinted.size(); ++index) {
    if (hinted[index] > 0) shares[index] = {std::max(shares[index].target, hinted[index]), true};
  }
  return shares;
}

}  // namespace sandfleet
