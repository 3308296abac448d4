#pragma once

#include <memory>
#include <string>

#include "guest/connection_gate.hpp"
#include "guest/name_server.hpp"

namespace sandfleet {

// The supervisor's part in letting programs look up names and connect without proxy settings. A local sandbox's
// supervisor has one for its whole life, if the template has a network. It decides nothing: the daemon gives a verdict
// on each name and each connection, and lookups and connections wait while there is no daemon.
class DirectNetwork {
 public:
  // Takes the sockets that spawn_network.cpp has left.
  DirectNetwork();

  void watch(PollSet& poll) const { gate_.watch(poll); }
  // Must be called before the streams' `advance`.
  void advance(const PollSet& poll) { gate_.advance(poll); }

  // These two take the place of `watch` and `advance` while the sandbox starts. They fail every lookup and connection,
  // since the daemon would answer none until the start is over.
  void watch_while_starting(PollSet& poll) const;
  void advance_while_starting(const PollSet& poll);

  // Returns the stream that a first frame of this type opens, or null if the frame is not for this network.
  [[nodiscard]] std::unique_ptr<Stream> open_stream(FrameType type, GuestChannel& channel, std::uint32_t id);

 private:
  StandIns stand_ins_;
  NameServer name_server_;
  ConnectionGate gate_;
};

// What a supervisor has of a direct network: the network, the cause of its lack, or neither if none was wanted.
struct InheritedNetwork {
  std::unique_ptr<DirectNetwork> network;
  std::string failure;
};

// Takes over what spawn_network.cpp has left. Only for the supervisor of a local sandbox.
[[nodiscard]] InheritedNetwork inherit_network();

}  // namespace sandfleet
