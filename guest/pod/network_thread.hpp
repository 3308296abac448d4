#pragma once

#include <thread>

#include "guest/channel_source.hpp"
#include "guest/pod/handshake.hpp"

namespace sandfleet {

// The thread that has all of a pod's sockets to the cluster: the tunnel to the daemon and, in a kept sandbox, the
// listener for later daemons. It passes the supervisor one channel for each daemon. `main` owns it, and starts it
// before the confinement, which would allow it no such sockets.
//
// The thread starts no other, and has its own table of descriptors. So programs that use up the pod's processes or the
// supervisor's descriptors cannot keep a daemon out, and peers take no descriptors from the supervisor. A new daemon
// replaces the last one even while the supervisor is blocked in writing to that one.
class NetworkThread final : public ChannelSource {
 public:
  explicit NetworkThread(PodConnection first_daemon);
  NetworkThread(const NetworkThread&) = delete;
  NetworkThread& operator=(const NetworkThread&) = delete;
  // Waits until the remaining output has been sent. The supervisor's channel must have been closed.
  ~NetworkThread() override;

  // Waits for the next channel, the first too. Returns nothing if it was dropped for want of a descriptor. Throws if
  // the daemon has ended the sandbox.
  [[nodiscard]] std::optional<ChannelEnds> take();

  void open(const std::string& secret) override;
  void watch(PollSet& poll) const override;
  std::optional<ChannelEnds> proceed(const PollSet& poll) override;

 private:
  // The supervisor sends the secret from `open`. The thread sends an errno in reply to that, and 0 with each channel.
  UniqueFd control_;
  UniqueFd spare_;  // Holds a place in the supervisor's table for the next channel.
  std::thread thread_;
};

}  // namespace sandfleet
