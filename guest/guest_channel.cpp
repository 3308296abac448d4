#include "guest/guest_channel.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/files.hpp"

namespace sandfleet {
namespace {

// Static, so that the buffer's pages take no memory until they are used.
std::array<char, kDataChunkBytes> read_buffer;

}  // namespace

bool GuestChannel::receive() {
  const ssize_t size = ::read(fd_, read_buffer.data(), read_buffer.size());
  if (size <= 0) return false;
  decoder_.feed(std::string_view(read_buffer.data(), size));
  return true;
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
  const ssize_t size = ::read(source, read_buffer.data(), std::min(most, read_buffer.size()));
  if (size > 0) send(type, stream, std::string_view(read_buffer.data(), size));
  return size;
}

void GuestChannel::flush() {
  write_all(to_, outgoing_, "the channel");
  outgoing_.clear();
}

}  // namespace sandfleet
