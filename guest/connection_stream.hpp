#pragma once

#include <cstdint>
#include <string>

#include "guest/file_streams.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Carries one connection: from a program to the proxy's port, or from the proxy to a server in the sandbox. The guest
// decides nothing about it.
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
