#pragma once

#include <string>

#include "guest/pod/handshake.hpp"
#include "guest/poll_set.hpp"
#include "guest/sealed_stream.hpp"

namespace sandfleet {

// The guest's end of one encrypted connection to a daemon. It relays between the network and a local socket, whose
// other end the supervisor uses as an ordinary channel, and never blocks. The network thread owns it until it closes or
// another daemon connects.
//
// The guest's first record is empty, and proves to the daemon that this is its pod. An empty record from the daemon
// ends the sandbox, even a kept one.
class Tunnel {
 public:
  Tunnel(PodConnection daemon, UniqueFd plain);

  void watch(PollSet& poll) const;
  // Returns false once either socket has ended, or a record is forged. All that came before the end has been passed on.
  [[nodiscard]] bool proceed(const PollSet& poll);

  [[nodiscard]] bool has_daemon_ended_sandbox() const { return received_.has_passed_an_empty_record(); }

 private:
  UniqueFd network_;
  UniqueFd plain_;
  SealedStream sent_;
  SealedStream received_;
  // A socket is read only while nothing from it is waiting here.
  std::string to_daemon_;
  std::string to_supervisor_;
  std::string read_buffer_;
};

}  // namespace sandfleet
