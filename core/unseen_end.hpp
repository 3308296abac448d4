// What a backend says of an adopted sandbox's end when it knows no time for it.
#pragma once

#include "core/time.hpp"

namespace sandfleet {

// The sandbox is gone, and has left no trace. It is charged only for as long as it is known to have run.
inline constexpr WallTime kNoTrace{};

// The exit code of a container that its engine found dead, as after a power cut. The engine then gives the time of that
// discovery as the container's end.
inline constexpr int kExitUnseenByEngine = 255;

// The engine or the cluster could not be asked. The sandbox is charged until it should have ended by itself, or until
// the daemon gave up on it.
inline constexpr WallTime kNoAnswer = WallTime::max();

}  // namespace sandfleet
