#pragma once

#include <string>
#include <thread>

#include "os/files.hpp"

namespace sandfleet {

// The guest's end of a pod's encrypted channel. Two threads carry it between the network and a local socket, which the
// supervisor uses as any other. Its first record is empty, and shows the daemon that this is its pod.
class Tunnel {
 public:
  Tunnel(UniqueFd network, const std::string& key);
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  ~Tunnel();  // Sends what is left.

  [[nodiscard]] int plain_socket() const { return plain_.theirs.get(); }

 private:
  UniqueFd network_;
  SocketPair plain_;
  std::thread sender_;
  std::thread receiver_;
};

}  // namespace sandfleet
