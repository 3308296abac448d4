#pragma once

#include <sys/statfs.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "os/error.hpp"

namespace sandfleet {

// A file system's figures, in bytes.
struct Space {
  std::int64_t size = 0;
  std::int64_t used = 0;
  std::int64_t available = 0;  // To an unprivileged user.
};

[[nodiscard]] inline Space space_in(const struct statfs& status) {
  const auto bytes = [&](fsblkcnt_t blocks) { return static_cast<std::int64_t>(blocks) * status.f_frsize; };
  return {bytes(status.f_blocks), bytes(status.f_blocks - status.f_bfree), bytes(status.f_bavail)};
}

[[nodiscard]] inline Space space_at(const std::string& path) {
  struct statfs status{};
  checked(::statfs(path.c_str(), &status), path);
  return space_in(status);
}

// The part of the host's file system that sandboxes' files never get, so that the ledger can always be written.
[[nodiscard]] inline std::int64_t reserve_of(const Space& host) {
  return std::clamp<std::int64_t>(host.size / 50, 32 << 20, 1 << 30);
}

}  // namespace sandfleet
