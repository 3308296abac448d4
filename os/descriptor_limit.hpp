#pragma once

#include <sys/resource.h>

#include <cstdint>

#include "os/error.hpp"

namespace sandfleet {

// From the usual soft limit of 1,024 to the hard limit, which it returns.
inline std::int64_t raise_descriptor_limit() {
  rlimit limit{};
  checked(::getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  checked(::setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
  return static_cast<std::int64_t>(limit.rlim_max);
}

}  // namespace sandfleet
