#pragma once

#include <stdexcept>
#include <string>

namespace sandfleet {

inline void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

}  // namespace sandfleet
