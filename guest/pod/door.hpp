#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "os/unique_fd.hpp"

namespace sandfleet {

struct PodCaller {
  UniqueFd socket;
  std::string sent;
};

// Listens until a caller sends the secret with that SHA-256. No other caller is accepted afterwards. Throws if none has
// come in time.
[[nodiscard]] PodCaller admit_daemon(std::string_view secret_hash, std::chrono::seconds patience);

}  // namespace sandfleet
