#pragma once

#include <string>

namespace sandfleet {

struct DockerSettings {
  std::string socket = "/var/run/docker.sock";
  std::string runtime;       // Empty for the engine's own.
  std::string installation;  // Labels all that this data folder's daemons make.
  unsigned user = 0;
};

}  // namespace sandfleet
