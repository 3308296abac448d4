// The guest's side of the handshakes in which a daemon proves itself to a pod. backends/kubernetes/pod_handshake.hpp is
// the daemon's side, and describes them.
#pragma once

#include <netinet/in.h>

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "guest/poll_set.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// A connection on which a daemon has proved itself.
struct PodConnection {
  UniqueFd socket;
  std::string key;
};

// Listens on the pod's port, and holds each peer until it has passed or failed a handshake. It never blocks. Destroying
// it closes the port.
class PodListener {
 public:
  struct Handshake {
    std::size_t challenge_bytes = 0;  // Sent to each peer, and chosen anew for each.
    std::size_t answer_bytes = 0;
    // Returns the connection's key, or nothing if the answer is wrong.
    std::function<std::optional<std::string>(std::string_view challenge, std::string_view answer)> check;
  };

  // Listens only on `device`, unless that is empty. Throws std::system_error.
  PodListener(Handshake handshake, const std::string& device);

  void watch(PollSet& poll) const;
  [[nodiscard]] std::optional<PodConnection> proceed(const PollSet& poll);

 private:
  struct Peer {
    UniqueFd socket;
    std::string challenge;
    std::string answer;  // So far.
  };

  void accept_peer();
  [[nodiscard]] std::optional<std::string> read_answer(Peer& peer) const;

  Handshake handshake_;
  UniqueFd socket_;
  std::deque<Peer> peers_;
};

// Listens until a peer sends the secret whose SHA-256 is `secret_hash`, and returns that connection. Throws if the
// secret has not come within `timeout`.
[[nodiscard]] PodConnection accept_first_daemon(std::string_view secret_hash, std::string_view key_share,
                                                std::chrono::seconds timeout);

// The pod's address at which `connection` arrived. An IPv4 address is mapped into IPv6.
[[nodiscard]] in6_addr own_address(int connection);

// Listens for daemons that know `secret`, on the network device that has `address`. Programs' sockets are tied to the
// loopback device, so no program can connect. Throws std::system_error.
[[nodiscard]] PodListener listen_for_later_daemons(std::string secret, const in6_addr& address);

}  // namespace sandfleet
