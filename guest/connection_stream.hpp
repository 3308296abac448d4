#pragma once

#include "guest/file_streams.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Carries one connection to the proxy's port. The guest decides nothing about it.
class ConnectionStream final : public FileStream {
 public:
  using FileStream::FileStream;

  void watch(PollSet& poll) const override;

 private:
  void receive(const Frame& frame) override;
  void proceed(const PollSet& poll) override;
  void deliver();

  int listener_ = -1;
  UniqueFd client_;
  std::string undelivered_;
  ReceiveWindow window_;
  bool is_end_due_ = false;
  bool is_hanging_up_ = false;
};

}  // namespace sandfleet
