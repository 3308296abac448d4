#pragma once

#include <string>

#include "core/time.hpp"

namespace sandfleet {

struct DockerSettings {
  std::string socket = "/var/run/docker.sock";
  std::string address;       // HOST:PORT of an engine over TLS, in place of the socket.
  std::string certificates;  // With `address`: a folder with ca.pem, cert.pem and key.pem.
  std::string runtime;       // Empty for the engine's default.
  std::string installation;  // The label on everything that the daemons of this data folder create.
  unsigned user = 0;
  bool has_leftovers = false;  // Whether the last daemon left containers, so that a sweep is due without any template.
  // How long provisioning waits for a pull. The template is then unavailable until the pull ends.
  Duration pull_patience = std::chrono::seconds(5);
  Duration sweep_every = std::chrono::seconds(60);
};

}  // namespace sandfleet
