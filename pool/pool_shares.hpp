// Divides the room and the idle budget among pools, when they cannot keep all the sandboxes that the pools want.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pool/dispatch.hpp"

namespace sandfleet {

// Returns the reduced target of each pool, or nothing for a pool that gets its whole target.
[[nodiscard]] std::vector<std::optional<Target>> share_among_pools(std::span<const PoolView> pools, Load room,
                                                                   double usd_per_second);

// The pool whose last unused sandbox is worth least. At least one pool must have an unused sandbox.
[[nodiscard]] std::size_t least_worth_keeping(std::span<const PoolView> pools, Load room);

}  // namespace sandfleet
