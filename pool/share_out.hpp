// Which pool's sandboxes win, when the host or the idle budget cannot keep all that are wanted.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pool/dispatch.hpp"

namespace sandfleet {

// For each pool, what it gets if that is less than its target.
[[nodiscard]] std::vector<std::optional<Target>> share_out(std::span<const PoolView> pools, Load room,
                                                           double usd_per_second);

// The pool whose last unused sandbox is worth least. Some pool must have one.
[[nodiscard]] std::size_t least_worth_keeping(std::span<const PoolView> pools, Load room);

}  // namespace sandfleet
