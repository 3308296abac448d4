#pragma once

#include <sys/resource.h>

#include <cstdint>

#include "os/error.hpp"

namespace sandfleet {

// Raises this process's limit on open files, usually 1,024, to the hard limit, and returns the new limit.
inline std::int64_t raise_descriptor_limit() {
  rlimit limit{};
  checked(::getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  checked(::setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
  return static_cast<std::int64_t>(limit.rlim_max);
}

}  // namespace sandfleet
