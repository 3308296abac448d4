#pragma once

#include <string>

namespace sandfleet {

// The config's `server.sandbox_domain`: the domain below which each port of each sandbox has a host name.
struct SandboxDomain {
  std::string name = "localhost";  // In lower case.
  std::string port;                // Such as ":7411", or empty.
  bool is_https = false;

  [[nodiscard]] std::string host_of(const std::string& sandbox, int sandbox_port) const {
    return std::to_string(sandbox_port) + '-' + sandbox + '.' + name + port;
  }
  [[nodiscard]] std::string origin_of(const std::string& sandbox, int sandbox_port) const {
    return (is_https ? "https://" : "http://") + host_of(sandbox, sandbox_port);
  }
};

}  // namespace sandfleet
