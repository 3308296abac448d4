#pragma once

#include <string>

#include "core/time.hpp"

namespace sandfleet {

struct DockerSettings {
  std::string socket = "/var/run/docker.sock";
  std::string address;       // HOST:PORT of an engine over TLS, in place of the socket.
  std::string certificates;  // For that, a folder with ca.pem, cert.pem and key.pem.
  std::string runtime;       // Empty for the engine's own.
  std::string installation;  // Labels all that this data folder's daemons make.
  unsigned user = 0;
  Duration pull_patience = std::chrono::seconds(5);  // After that, a template is unavailable until its pull ends.
  Duration sweep_every = std::chrono::seconds(60);
};

}  // namespace sandfleet
