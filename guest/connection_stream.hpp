#pragma once

#include <cstdint>
#include <string>

#include "guest/file_streams.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Relays one TCP connection over the channel: from a program to the daemon's egress proxy, or from the daemon to a
// server in the sandbox. The daemon applies the network rules, and the guest only passes bytes on.
class ConnectionStream final : public FileStream {
 public:
  using FileStream::FileStream;

  void watch(PollSet& poll) const override;

 private:
  void receive(const Frame& frame) override;
  void proceed(const PollSet& poll) override;
  void connect(const std::string& address, std::uint16_t port);
  void finish_connecting();
  void deliver();

  int listener_ = -1;
  UniqueFd peer_;
  std::string undelivered_;
  ReceiveWindow window_;
  bool is_connecting_ = false;
  bool is_end_due_ = false;
  bool is_hanging_up_ = false;
};

}  // namespace sandfleet
