#pragma once

#include <optional>

#include "cli/client/private_daemon.hpp"

namespace sandfleet {

// The daemon that a command talks to. If no daemon is up, this starts a private daemon, which ends with this object.
// The private daemon has only the template `template_name`, or all templates if that name is empty.
class ClientDaemon {
 public:
  ClientDaemon(const std::string& data_dir, const std::string& config_file, const std::string& template_name);

  [[nodiscard]] const DaemonAddress& address() const { return address_; }

 private:
  std::optional<PrivateDaemon> own_;
  DaemonAddress address_;
};

// After this call SIGINT, SIGTERM and SIGHUP no longer end the process, so that a command can clean up first.
void defer_interrupts();

// The number of the last deferred signal, or 0 if none has come.
[[nodiscard]] int interrupted_by();

}  // namespace sandfleet
