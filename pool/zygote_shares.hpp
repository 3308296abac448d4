// How one pool's target is divided among its zygotes.
//
// The forks of a zygote share a hash seed and an address layout, so a zygote serves only the tenant that first asked
// for one of its sandboxes. The busiest tenants keep their zygotes. For all others the pool keeps *spare* zygotes,
// which belong to nobody yet, each with one sandbox ready.
#pragma once

#include <span>
#include <vector>

namespace sandfleet {

inline constexpr int kMostKeptZygotes = 16;  // In one pool, for tenants that have no sandbox and wait for none.

// One of the pool's zygotes, as it is now.
struct ZygoteView {
  bool is_owned = false;  // Whether the zygote belongs to a tenant.
  double demand = 0;      // The owner's recent use, from TenantDemand.
  int unused = 0;         // Its sandboxes that are ready or starting.
  bool is_kept = false;
  int hinted = 0;  // The runs that the owner has announced.
};

struct ZygoteShare {
  int target = 0;
  bool is_kept = false;  // Whether the zygote should go on running while nothing uses it.

  bool operator==(const ZygoteShare&) const = default;
};

struct ZygoteGoal {
  int target = 0;  // The target of the whole pool.
  int warm_max = 0;
  double newcomer_demand = 0;
};

// Returns a share for each of `zygotes`, followed by one for each spare zygote that should be added. `zygotes` must not
// be empty.
//
// The target is divided in proportion to demand. A kept zygote that this leaves without a sandbox gets one on top, as
// do the newcomers, as far as `warm_max` allows. So a single tenant's only zygote has exactly the pool's target. A
// zygote also gets a sandbox for each hinted run, but hints never take the last sandbox of a kept zygote.
[[nodiscard]] std::vector<ZygoteShare> share_among_zygotes(std::span<const ZygoteView> zygotes, const ZygoteGoal& goal);

}  // namespace sandfleet
