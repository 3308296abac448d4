#pragma once

#include <cstddef>
#include <string>

namespace sandfleet {

// Returns up to 256 lower-case hex digits from the kernel's generator, which are safe to use as keys.
[[nodiscard]] std::string random_hex(std::size_t digits);

}  // namespace sandfleet
