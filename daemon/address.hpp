#pragma once

#include <optional>
#include <string>

namespace sandfleet {

struct DaemonAddress {
  std::string url;
  std::string key;
};

// The daemon that a command should talk to. Gives nothing if SANDFLEET_URL is unset and no daemon is up.
[[nodiscard]] std::optional<DaemonAddress> find_daemon(const std::string& data_dir);

// Like `find_daemon`, but throws if there is none, saying how to start one.
[[nodiscard]] DaemonAddress require_daemon(const std::string& data_dir);

}  // namespace sandfleet
