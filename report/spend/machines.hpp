// Charges each machine once, however many daemons ran on it at a time.
#pragma once

#include <vector>

#include "store/snapshot.hpp"

namespace sandfleet {

// Returns the sessions whose prices are to be added up. While several daemons on a machine together claim more than all
// of it, their sessions are replaced by one at the highest of their prices. Daemons that divide a machine keep their
// own sessions.
[[nodiscard]] std::vector<Session> with_machines_counted_once(const std::vector<Session>& sessions);

}  // namespace sandfleet
