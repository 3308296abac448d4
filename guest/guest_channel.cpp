#include "guest/guest_channel.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace sandfleet {
namespace {

// Static, so that the buffer's pages take no memory until they are used.
std::array<char, kDataChunkBytes> read_buffer;

}  // namespace

Chunk read_chunk(int source, std::size_t most) {
  const ssize_t size = ::read(source, read_buffer.data(), std::min(most, read_buffer.size()));
  return {size, std::string_view(read_buffer.data(), std::max<ssize_t>(size, 0))};
}

void GuestChannel::receive() {
  const auto [size, bytes] = read_chunk(fd(), kDataChunkBytes);
  if (size <= 0) ends_ = {};
  decoder_.feed(bytes);
}

void GuestChannel::send(FrameType type, std::uint32_t stream, std::string_view payload) {
  append_frame(outgoing_, {type, stream, payload});
}

void GuestChannel::send_number(FrameType type, std::uint32_t stream, std::uint32_t number) {
  send(type, stream, PayloadWriter().number(number).bytes());
}

void GuestChannel::send_failure(std::uint32_t stream, GuestFailure kind, std::string_view cause, int error) {
  send(FrameType::failed, stream,
       PayloadWriter().number(static_cast<std::uint32_t>(kind)).text(cause).number(error).bytes());
}

ssize_t GuestChannel::send_from(int source, std::size_t most, FrameType type, std::uint32_t stream) {
  const auto [size, bytes] = read_chunk(source, most);
  if (size > 0) send(type, stream, bytes);
  return size;
}

void GuestChannel::flush() {
  while (is_open() && !outgoing_.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(::write(output_fd(), outgoing_.data(), outgoing_.size()));
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0) ends_ = {};
    if (size > 0) outgoing_.erase(0, size);
  }
  outgoing_.clear();
}

}  // namespace sandfleet
