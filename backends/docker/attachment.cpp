#include "backends/docker/attachment.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/endian/conversion.hpp>

#include "backends/docker/engine_stream.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

using Local = asio::local::stream_protocol;

constexpr std::size_t kChunkBytes = 16'384;
// The engine's header before each piece of output: the stream's number, three zeros, and the piece's size.
constexpr std::size_t kHeaderBytes = 8;
constexpr char kStandardOutput = 1;

}  // namespace

// Copies bytes between the engine and the channel. The attachment shares it with the two copying coroutines.
struct Attachment::Relay {
  explicit Relay(const Executor& executor) : channel(executor) {}

  void close() {
    boost::system::error_code ignored;
    if (engine) engine->close();
    channel.close(ignored);
  }

  // Consumes `unread` up to any incomplete header, and returns the standard output in it.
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

  Task<> pass_output(std::string& chunk) {
    const std::size_t size = co_await engine->read_some(chunk);
    unread.append(chunk, 0, size);
    const std::string bytes = take_output();
    co_await asio::async_write(channel, asio::buffer(bytes), asio::use_awaitable);
  }

  Task<> pass_input(std::string& chunk) {
    const std::size_t size = co_await channel.async_read_some(asio::buffer(chunk), asio::use_awaitable);
    has_sent = true;
    co_await engine->write(std::string_view(chunk).substr(0, size));
  }

  static Task<> carry(std::shared_ptr<Relay> self, Task<> (Relay::*pass)(std::string&)) {
    std::string chunk(kChunkBytes, '\0');
    try {
      for (;;) co_await std::invoke(pass, *self, chunk);
    } catch (const boost::system::system_error&) {
      self->close();
    }
  }

  std::unique_ptr<EngineStream> engine;
  Local::socket channel;
  std::string unread;
  std::size_t left = 0;  // The bytes of the current piece that are still to come.
  bool is_output = false;
  bool has_sent = false;
};

Attachment::Attachment(const Executor& executor) : relay_(std::make_shared<Relay>(executor)) {}

void Attachment::close() { relay_->close(); }

bool Attachment::has_sent() const { return relay_->has_sent; }

Task<UniqueFd> Attachment::open(const Engine& engine, std::string container_path) {
  const std::string request = fmt::format(
      "POST {}/attach?stream=1&stdin=1&stdout=1 HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: "
      "tcp\r\n\r\n",
      engine.versioned(container_path));
  relay_->engine = make_engine_stream(engine);
  co_await relay_->engine->connect();
  co_await relay_->engine->write(request);
  // No output follows the HTTP headers yet, as the container has not started.
  std::string head;
  std::string chunk(kChunkBytes, '\0');
  while (head.find("\r\n\r\n") == std::string::npos && head.size() < kChunkBytes) {
    const std::size_t size = co_await relay_->engine->read_some(chunk);
    head.append(chunk, 0, size);
  }
  const std::string status = head.substr(0, head.find('\r'));
  if (!status.starts_with("HTTP/1.1 101") && !status.starts_with("HTTP/1.1 200")) {
    // Podman sets the container up at this point, so the body may have the runtime's reason.
    const std::string body = head.substr(std::min(head.find('{'), head.size()));
    throw std::runtime_error(fmt::format("the container engine refused to attach: {} {:.500}", status, body));
  }

  SocketPair sockets = make_socket_pair(SOCK_STREAM);
  relay_->channel.assign(Local(), sockets.ours.release());
  for (const auto pass : {&Relay::pass_output, &Relay::pass_input})
    spawn(engine.executor(), Relay::carry(relay_, pass));
  co_return std::move(sockets.theirs);
}

}  // namespace sandfleet
