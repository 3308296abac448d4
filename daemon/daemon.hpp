#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/address.hpp"
#include "daemon/config/config.hpp"

namespace sandfleet {

// The whole server: it wires the ledger, the sites, the scheduler, the services and the API together, and runs them on
// one event loop. `serve` owns one until it has drained, and so does a command that finds no daemon and starts its own.
class Daemon {
 public:
  // Checks the host and begins to listen, or throws the cause. Without `admin_key` it uses the data folder's.
  Daemon(const Config& config, const std::string& data_dir, std::optional<std::string> admin_key);
  ~Daemon();

  [[nodiscard]] const DaemonAddress& address() const;

  // Makes SIGTERM stop the daemon and leave its long-lived sandboxes running for the next, SIGINT stop it and leave
  // nothing running, and SIGHUP put the config from `read_config` in force, unless that throws.
  void handle_signals(std::function<Config()> read_config);

  // What this host's sandboxes lack, each with the remedy.
  [[nodiscard]] std::vector<std::string> lacks() const;

  // Serves until it has been stopped and has drained. Throws if the last rows could not be written.
  void run();

  // Stops the daemon and its worker, and ends every sandbox. Any thread may call it.
  void stop();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sandfleet
