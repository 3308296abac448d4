#pragma once

#include <string>
#include <thread>

#include "os/files.hpp"

namespace sandfleet {

// The guest's end of a pod's encrypted channel. Two threads relay between the network and a local socket, which the
// supervisor uses as an ordinary channel. The first record is empty, and proves to the daemon that this is its pod.
// `main` owns the tunnel until the supervisor has returned.
class Tunnel {
 public:
  Tunnel(UniqueFd network, const std::string& key);
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  ~Tunnel();  // Waits until the remaining output has been sent.

  [[nodiscard]] int plain_socket() const { return plain_.theirs.get(); }

 private:
  UniqueFd network_;
  SocketPair plain_;
  std::thread sender_;
  std::thread receiver_;
};

}  // namespace sandfleet
