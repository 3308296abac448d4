#pragma once

#include <cstddef>
#include <string>

namespace sandfleet {

// Lower-case hex digits from the kernel's generator, so fit for keys. At most 256 of them.
[[nodiscard]] std::string random_hex(std::size_t digits);

}  // namespace sandfleet
