// The streams that work on files and sockets.
#pragma once

#include <memory>

#include "guest/guest_channel.hpp"
#include "guest/stream.hpp"

namespace sandfleet {

// The base of every stream that is not a process. It keeps the stream's credit, and turns a std::system_error into a
// `failed` frame, which closes the stream.
class FileStream : public Stream {
 public:
  FileStream(GuestChannel& channel, std::uint32_t id) : channel_(channel), id_(id) {}

  void handle(const Frame& frame) final;
  bool advance(const PollSet& poll) final;

 protected:
  // `receive` gets each frame except `credit`, and `proceed` is called after each poll. Both may throw
  // std::system_error.
  virtual void receive(const Frame& frame) = 0;
  virtual void proceed(const PollSet& /*poll*/) {}

  void send_data(std::string_view bytes);
  void finish();
  void fail(std::string_view cause, int error);

  GuestChannel& channel_;
  std::uint32_t id_;
  std::size_t credit_ = kWindowBytes;

 private:
  void fail(const std::system_error& error);

  bool is_open_ = true;
};

// Returns the stream that a first frame of this type opens, or null if the frame is not for a file or a socket.
[[nodiscard]] std::unique_ptr<Stream> open_file_stream(FrameType type, GuestChannel& channel, std::uint32_t id);

}  // namespace sandfleet
