#include "worker/protocol/message_socket.hpp"

#include <sys/socket.h>

#include <array>
#include <boost/endian/conversion.hpp>
#include <span>

#include "async/into.hpp"
#include "os/descriptor_passing.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kHeadBytes = 5;
constexpr std::size_t kMostMessageBytes = std::size_t{64} << 20;

}  // namespace

void MessageSocket::send(Message message) {
  if (!socket_.is_open()) return;
  std::string bytes(kHeadBytes, '\0');
  nlohmann::json::to_cbor(message.fields, bytes);
  boost::endian::store_little_u32(reinterpret_cast<unsigned char*>(bytes.data()),
                                  static_cast<std::uint32_t>(bytes.size() - kHeadBytes));
  bytes[kHeadBytes - 1] = message.descriptor ? 1 : 0;
  outgoing_.push_back({std::move(bytes), std::move(message.descriptor)});
  if (outgoing_.size() == 1) write_queued();
}

void MessageSocket::write_queued() {
  while (!outgoing_.empty()) {
    auto& [bytes, descriptor] = outgoing_.front();
    const int number = descriptor.get();
    const ssize_t size = send_with_descriptors(socket_.native_handle(), std::as_bytes(std::span(bytes)),
                                               std::span(&number, descriptor ? 1 : 0), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) {
      return socket_.async_wait(asio::posix::stream_descriptor::wait_write,
                                [self = shared_from_this()](const auto& /*error*/) { self->write_queued(); });
    }
    if (size < 0) {
      // The reader still gets what the peer sent, and then the end.
      ::shutdown(socket_.native_handle(), SHUT_RDWR);
      return outgoing_.clear();
    }
    descriptor.reset();
    if (bytes.erase(0, size).empty()) outgoing_.pop_front();
  }
}

Task<std::optional<Message>> MessageSocket::receive() {
  try {
    while (socket_.is_open()) {
      if (std::optional<Message> message = take_message()) co_return message;
      boost::system::error_code error;
      co_await socket_.async_wait(asio::posix::stream_descriptor::wait_read, into(error));
      if (error || !read_some()) break;
    }
  } catch (const std::exception&) {
    close();
  }
  co_return std::nullopt;
}

// Returns false at the end of the stream.
bool MessageSocket::read_some() {
  std::array<char, 16'384> chunk;  // NOLINT(cppcoreguidelines-pro-type-member-init): the read fills it.
  PassedDescriptors descriptors;
  const ssize_t size = receive_with_descriptors(socket_.native_handle(), std::as_writable_bytes(std::span(chunk)),
                                                descriptors, MSG_DONTWAIT);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  const std::uint64_t from = taken_bytes_ + unread_.size();
  if (descriptors[0]) passed_.push_back({std::move(descriptors[0]), from, from + size});
  unread_.append(chunk.data(), size);
  return true;
}

std::optional<Message> MessageSocket::take_message() {
  if (unread_.size() < kHeadBytes) return std::nullopt;
  const std::size_t size = boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(unread_.data()));
  if (size > kMostMessageBytes) throw std::length_error("an oversized message");
  if (unread_.size() < kHeadBytes + size) return std::nullopt;
  Message message{nlohmann::json::from_cbor(std::string_view(unread_).substr(kHeadBytes, size))};
  if (!message.fields.is_object()) throw std::invalid_argument("a message that is no map");
  // Going by position keeps a descriptor that the kernel dropped from shifting later ones to the wrong messages.
  while (!passed_.empty() && passed_.front().to <= taken_bytes_) passed_.pop_front();
  if (unread_[kHeadBytes - 1] != 0 && !passed_.empty() && passed_.front().from <= taken_bytes_)
    message.descriptor = std::move(passed_.front().descriptor);
  unread_.erase(0, kHeadBytes + size);
  taken_bytes_ += kHeadBytes + size;
  return message;
}

void MessageSocket::close() {
  boost::system::error_code ignored;
  socket_.close(ignored);
}

}  // namespace sandfleet
