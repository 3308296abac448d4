#pragma once

#include <cstddef>
#include <string>

#include "core/outcome.hpp"

namespace sandfleet {

// Throws Refused unless a sandbox that has `count` of `what` may have one more.
inline void require_fewer(std::size_t count, std::size_t most, const char* what) {
  if (count >= most)
    throw Refused(RefusalCode::limit_reached, "a sandbox has at most " + std::to_string(most) + " " + what);
}

}  // namespace sandfleet
