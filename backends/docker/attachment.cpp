#include "backends/docker/attachment.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/endian/conversion.hpp>

#include "os/files.hpp"

namespace sandfleet {
namespace {

using Local = asio::local::stream_protocol;

constexpr std::size_t kChunkBytes = 16'384;
// The engine puts this before each piece of output: its stream, three zeros, and its size.
constexpr std::size_t kHeaderBytes = 8;
constexpr char kStandardOutput = 1;

}  // namespace

struct Attachment::Relay {
  explicit Relay(const Executor& executor) : engine(executor), channel(executor) {}

  void close() {
    boost::system::error_code ignored;
    engine.close(ignored);
    channel.close(ignored);
  }

  // Moves what is whole of `unread` into its result, without the headers.
  std::string take_output() {
    std::string output;
    std::string_view rest = unread;
    while (left > 0 ? !rest.empty() : rest.size() >= kHeaderBytes) {
      if (left == 0) {
        is_output = rest.front() == kStandardOutput;
        left = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&rest[4]));
        rest.remove_prefix(kHeaderBytes);
      }
      const std::string_view piece = rest.substr(0, left);
      if (is_output) output += piece;
      rest.remove_prefix(piece.size());
      left -= piece.size();
    }
    unread = std::string(rest);
    return output;
  }

  static Task<> carry(std::shared_ptr<Relay> self, bool is_from_guest) {
    Local::socket& from = is_from_guest ? self->engine : self->channel;
    Local::socket& to = is_from_guest ? self->channel : self->engine;
    std::string chunk(kChunkBytes, '\0');
    try {
      for (;;) {
        const std::size_t size = co_await from.async_read_some(asio::buffer(chunk), asio::use_awaitable);
        std::string bytes = chunk.substr(0, size);
        if (is_from_guest) {
          self->unread += bytes;
          bytes = self->take_output();
        }
        co_await asio::async_write(to, asio::buffer(bytes), asio::use_awaitable);
      }
    } catch (const boost::system::system_error&) {
      self->close();
    }
  }

  Local::socket engine;
  Local::socket channel;
  std::string unread;
  std::size_t left = 0;  // Of the current piece.
  bool is_output = false;
};

Attachment::Attachment(const Executor& executor) : relay_(std::make_shared<Relay>(executor)) {}

void Attachment::close() { relay_->close(); }

Task<UniqueFd> Attachment::open(const Engine& engine, std::string container_path) {
  const std::string request = fmt::format(
      "POST {}/attach?stream=1&stdin=1&stdout=1 HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: "
      "tcp\r\n\r\n",
      engine.versioned(container_path));
  const Local::endpoint address(engine.settings().socket);
  co_await relay_->engine.async_connect(address, asio::use_awaitable);
  co_await asio::async_write(relay_->engine, asio::buffer(request), asio::use_awaitable);
  std::string head;
  co_await asio::async_read_until(relay_->engine, asio::dynamic_buffer(head, kChunkBytes), "\r\n\r\n",
                                  asio::use_awaitable);
  const std::string status = head.substr(0, head.find('\r'));
  if (!status.starts_with("HTTP/1.1 101") && !status.starts_with("HTTP/1.1 200")) {
    throw std::runtime_error("the container engine refused to attach: " + status);
  }

  SocketPair sockets = make_socket_pair(SOCK_STREAM);
  relay_->channel.assign(Local(), sockets.ours.release());
  for (const bool is_from_guest : {true, false}) spawn(engine.executor(), Relay::carry(relay_, is_from_guest));
  co_return std::move(sockets.theirs);
}

}  // namespace sandfleet
