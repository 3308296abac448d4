#pragma once

#include <optional>
#include <string>

namespace sandfleet {

struct DaemonAddress {
  std::string url;
  std::string key;
};

// Nothing if SANDFLEET_URL is unset and no daemon is up.
[[nodiscard]] std::optional<DaemonAddress> find_daemon(const std::string& data_dir);

// Throws, saying how to start one.
[[nodiscard]] DaemonAddress require_daemon(const std::string& data_dir);

}  // namespace sandfleet
