#pragma once

#include <optional>

#include "cli/client/private_daemon.hpp"

namespace sandfleet {

// The daemon that a command talks to: the one that is up, or else a private one with only the template that it needs.
// An empty name keeps them all.
class ClientDaemon {
 public:
  ClientDaemon(const std::string& data_dir, const std::string& config_file, const std::string& template_name);

  [[nodiscard]] const DaemonAddress& address() const { return address_; }

 private:
  std::optional<PrivateDaemon> own_;
  DaemonAddress address_;
};

// From then on SIGINT, SIGTERM and SIGHUP only set `interrupted_by`, so that a command can clear up.
void defer_interrupts();
[[nodiscard]] int interrupted_by();

}  // namespace sandfleet
