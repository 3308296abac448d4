#pragma once

#include "backends/provider.hpp"
#include "tests/simulation/world.hpp"

namespace sandfleet::test {

// One daemon's client of the world's cloud, whose calls may be slow, refused, lost, or done without a reply.
[[nodiscard]] std::unique_ptr<Provider> make_fake_provider(World& world, Clock& clock, FakeBackend& guests);

}  // namespace sandfleet::test
