#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "guest/poll_set.hpp"
#include "guest/stand_ins.hpp"
#include "guest/tcp_segment.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Holds each connect() of a sandbox's programs until the daemon has reached the real server, so that the call succeeds
// or fails as it would on an ordinary network.
//
// The rules in spawn_nftables.cpp hide a connection's first packet, its SYN, from TCP, and a raw socket receives it. To
// refuse the connection, the gate answers with a reset. To admit it, the gate sends the SYN again with a mark, on which
// the rules give it to the gate's listener, whatever its address and port. The kernel does all the rest of TCP.
class ConnectionGate {
 public:
  // One call of connect(). The gate forgets a taken attempt when its taker drops it.
  struct Attempt {
    TcpSegment syn;
    std::string host;  // The name that the address stands in for, or else the address.
    bool is_admitted = false;
    UniqueFd connection;  // Set soon after `admit`, unless the program has given up. Closing it resets the connection.
  };

  struct Sockets {
    UniqueFd raw;
    UniqueFd listener;
  };

  ConnectionGate(Sockets ipv4, Sockets ipv6, StandIns& stand_ins);

  // The ports of the loopback that may be the host's, where 0 means all. The gate refuses the others by itself.
  void set_host_ports(std::vector<std::uint16_t> ports) { host_ports_ = std::move(ports); }

  void watch(PollSet& poll) const;
  void advance(const PollSet& poll);

  // Returns the attempt that has waited longest, or null.
  [[nodiscard]] std::shared_ptr<Attempt> take();
  void admit(Attempt& attempt);
  void refuse(const TcpSegment& syn);

 private:
  void hold(TcpSegment syn);
  [[nodiscard]] bool is_known(const TcpSegment& syn) const;
  [[nodiscard]] bool accept(int listener);
  void send(const TcpSegment& segment);

  Sockets ipv4_;
  Sockets ipv6_;
  UniqueFd spare_;  // Given up to turn a connection away when there is no other descriptor.
  StandIns& stand_ins_;
  std::vector<std::uint16_t> host_ports_;
  std::deque<std::shared_ptr<Attempt>> waiting_;
  std::vector<std::weak_ptr<Attempt>> taken_;
};

// Whether closing the socket resets its connection, which tells the program that it may have missed data.
void set_reset_on_close(int socket, bool resets);

}  // namespace sandfleet
