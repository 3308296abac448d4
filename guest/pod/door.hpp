#pragma once

#include <chrono>
#include <string_view>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Listens until a caller sends the secret with that SHA-256, and gives it `answer` to show that this is its pod.
// No other caller is accepted afterwards. Throws if none has come in time.
[[nodiscard]] UniqueFd admit_daemon(std::string_view secret_hash, std::string_view answer,
                                    std::chrono::seconds patience);

}  // namespace sandfleet
