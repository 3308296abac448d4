#pragma once

#include <array>

namespace sandfleet {

// What replies call a program's output streams. The index is an OutputStream.
inline constexpr std::array kStreamNames{"stdout", "stderr"};

}  // namespace sandfleet
