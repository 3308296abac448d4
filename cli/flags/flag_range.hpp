#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace sandfleet {

template <typename Number>
Number in_range(const char* flag, Number value, Number least, Number most) {
  if (value >= least && value <= most) return value;  // Written this way round so that NaN fails.
  throw std::runtime_error(fmt::format("{} must be from {} to {}, not {}", flag, least, most, value));
}

}  // namespace sandfleet
