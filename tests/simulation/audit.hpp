#pragma once

#include "tests/simulation/world.hpp"

namespace sandfleet::test {

// Holds the ledger against what really happened, and adds to the world's violations.
void audit(World& world);

}  // namespace sandfleet::test
