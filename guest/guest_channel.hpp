#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "guest/frame.hpp"

namespace sandfleet {

// The guest's end of the channel to the daemon. `main` owns it for the life of the guest. Its writes may block, which
// is safe because the daemon never stops reading.
class GuestChannel {
 public:
  GuestChannel(int from, int to) : fd_(from), to_(to) {}

  [[nodiscard]] int fd() const { return fd_; }

  // Reads what has arrived. Returns false once the daemon is gone.
  [[nodiscard]] bool receive();
  [[nodiscard]] std::optional<Frame> next_frame() { return decoder_.next(); }

  // Frames are buffered until `flush`, so that the daemon wakes once for all of them.
  void send(FrameType type, std::uint32_t stream, std::string_view payload = {});
  void send_number(FrameType type, std::uint32_t stream, std::uint32_t number);
  void send_failure(std::uint32_t stream, GuestFailure kind, std::string_view cause, int error = 0);

  // Reads up to `most` bytes from `source` once, and sends them as a frame. Returns the result of read().
  ssize_t send_from(int source, std::size_t most, FrameType type, std::uint32_t stream);

  void flush();

 private:
  int fd_;
  int to_;
  FrameDecoder decoder_;
  std::string outgoing_;
};

}  // namespace sandfleet
