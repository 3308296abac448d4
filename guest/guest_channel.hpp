#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "guest/frame.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

struct ChannelEnds {
  UniqueFd input;
  UniqueFd output;  // Not set if `input` is a socket, which serves both ways.
};

// The result of one read(), and its bytes, which the next read of any kind overwrites.
struct Chunk {
  ssize_t size = 0;
  std::string_view bytes;
};
[[nodiscard]] Chunk read_chunk(int source, std::size_t most);

// The guest's end of the channel to the daemon. `main` owns it for the life of the guest. Its writes may block, which
// is safe because the daemon never stops reading. If the output is set not to block, the rest waits for a later
// `flush`. The channel closes itself once the daemon is gone, and then drops what it is given to send.
class GuestChannel {
 public:
  explicit GuestChannel(ChannelEnds ends) : ends_(std::move(ends)) {}

  [[nodiscard]] int fd() const { return ends_.input.get(); }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(ends_.input); }

  // Reads what has arrived.
  void receive();
  [[nodiscard]] std::optional<Frame> next_frame() { return decoder_.next(); }

  // Frames are buffered until `flush`, so that the daemon wakes once for all of them.
  void send(FrameType type, std::uint32_t stream, std::string_view payload = {});
  void send_number(FrameType type, std::uint32_t stream, std::uint32_t number);
  void send_failure(std::uint32_t stream, GuestFailure kind, std::string_view cause, int error = 0);

  // Reads up to `most` bytes from `source` once, and sends them as a frame. Returns the result of read().
  ssize_t send_from(int source, std::size_t most, FrameType type, std::uint32_t stream);

  void flush();
  // The descriptor that must become writable before `flush` can go on, or -1 if everything has been written.
  [[nodiscard]] int blocked_fd() const { return outgoing_.empty() ? -1 : output_fd(); }

 private:
  [[nodiscard]] int output_fd() const { return ends_.output ? ends_.output.get() : fd(); }

  ChannelEnds ends_;
  FrameDecoder decoder_;
  std::string outgoing_;
};

}  // namespace sandfleet
