// Charges each machine once, however many daemons ran on it at a time.
#pragma once

#include <vector>

#include "store/snapshot.hpp"

namespace sandfleet {

// The sessions whose prices are to be added up. While daemons share a machine and each has the price of all of it, they
// are replaced by one session at the highest of their prices. Daemons that divide a machine each keep their own.
[[nodiscard]] std::vector<Session> with_machines_counted_once(const std::vector<Session>& sessions);

}  // namespace sandfleet
