#include "backends/channel/guest_ports.hpp"

#include <sys/resource.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/write.hpp>

#include "async/into.hpp"
#include "backends/channel/guest_sandbox.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;
using Tcp = asio::ip::tcp;

// A connection that the guest relays.
class ChannelConnection final : public ByteStream {
 public:
  explicit ChannelConnection(std::shared_ptr<Channel> channel) : stream_(std::move(channel)) {}

  Task<bool> open(const Tcp::endpoint& server) {
    stream_.join_data();
    stream_.send(FrameType::connect, PayloadWriter().text(server.address().to_string()).number(server.port()).bytes());
    const std::optional<Channel::Message> answer = co_await stream_.receive(closed_.get_token());
    co_return answer && answer->type == FrameType::started;
  }

  Task<std::optional<std::string_view>> read() override {
    std::optional<Channel::Message> message = co_await stream_.receive(closed_.get_token());
    const bool has_data = message && message->type == FrameType::data;
    if (!has_data) closed_.request_stop();  // Nothing more will come.
    if (!has_data && (!message || message->type != FrameType::end)) co_return std::nullopt;
    last_read_ = has_data ? std::move(message->payload) : std::string();
    co_return last_read_;
  }

  Task<bool> write(std::string_view bytes) override {
    if (closed_.stop_requested()) co_return false;
    stream_.send_data(bytes);
    co_return co_await stream_.await_sent(closed_.get_token());
  }

  void close() override { closed_.request_stop(); }

 private:
  Channel::Stream stream_;
  std::stop_source closed_;
  std::string last_read_;
};

// A connection through a socket of the sandbox's network that the daemon holds itself.
class SocketConnection final : public ByteStream {
 public:
  explicit SocketConnection(const Executor& executor) : socket_(executor) { ++count; }
  SocketConnection(const SocketConnection&) = delete;
  SocketConnection& operator=(const SocketConnection&) = delete;
  ~SocketConnection() override { --count; }

  // Each takes up to five descriptors, of those that daemon/settings.cpp keeps from clients.
  static bool has_room_for_another() {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return count < limit.rlim_cur / 400;
  }

  Task<bool> open(UniqueFd unconnected, const Tcp::endpoint& server) {
    const StreamSocket::endpoint_type address(server);
    socket_.assign(address.protocol(), unconnected.release());
    error_code error;
    socket_.set_option(Tcp::no_delay(true), error);
    // A reset leaves no port waiting, and tells the server that a request which was cut short is not whole.
    socket_.set_option(StreamSocket::linger(true, 0), error);
    co_await socket_.async_connect(address, into(error));
    co_return !error;
  }

  Task<std::optional<std::string_view>> read() override {
    error_code error;
    if (last_size_ == buffer_.size() && last_size_ < kDataChunkBytes) buffer_.resize(kDataChunkBytes);
    last_size_ = co_await socket_.async_read_some(asio::buffer(buffer_), into(error));
    if (error && error != asio::error::eof) co_return std::nullopt;
    co_return std::string_view(buffer_).substr(0, last_size_);
  }

  Task<bool> write(std::string_view bytes) override {
    error_code error;
    co_await asio::async_write(socket_, asio::buffer(bytes), into(error));
    co_return !error;
  }

  void close() override {
    error_code ignored;
    socket_.close(ignored);
  }

  StreamSocket* socket() override { return &socket_; }

 private:
  static inline thread_local std::size_t count = 0;

  StreamSocket socket_;
  std::string buffer_ = std::string(4096, '\0');  // Most replies are small, so the buffer starts small.
  std::size_t last_size_ = 0;
};

// Returns `connection` if `opening` succeeds.
Task<std::unique_ptr<ByteStream>> if_opened(Task<bool> opening, std::unique_ptr<ByteStream> connection,
                                            std::stop_token stop) {
  bool is_open = false;
  if (!stop.stop_requested()) {
    const std::stop_callback on_stop(stop, [&connection] { connection->close(); });
    is_open = co_await std::move(opening);
  }
  if (!is_open || stop.stop_requested()) connection.reset();
  co_return connection;
}

Task<std::unique_ptr<ByteStream>> connect_to(std::shared_ptr<Channel> channel, SandboxDriver& driver,
                                             Tcp::endpoint server, std::stop_token stop) {
  const Executor executor = co_await asio::this_coro::executor;
  if (SocketConnection::has_room_for_another()) {
    auto direct = std::make_unique<SocketConnection>(executor);
    UniqueFd socket = co_await driver.make_socket(server.address().is_v6());
    if (socket) {
      Task<bool> opening = direct->open(std::move(socket), server);
      co_return co_await if_opened(std::move(opening), std::move(direct), std::move(stop));
    }
  }
  if (stop.stop_requested()) co_return nullptr;
  auto relayed = std::make_unique<ChannelConnection>(std::move(channel));
  Task<bool> opening = relayed->open(server);
  co_return co_await if_opened(std::move(opening), std::move(relayed), std::move(stop));
}

}  // namespace

// A server that listens on `localhost` has either of its two addresses.
Task<std::unique_ptr<ByteStream>> connect_to_port(std::shared_ptr<Channel> channel, SandboxDriver& driver, int port,
                                                  std::stop_token stop) {
  const Tcp::endpoint ipv4(asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(port));
  const Tcp::endpoint ipv6(asio::ip::address_v6::loopback(), static_cast<std::uint16_t>(port));
  std::unique_ptr<ByteStream> connection = co_await connect_to(channel, driver, ipv4, stop);
  if (!connection) connection = co_await connect_to(channel, driver, ipv6, stop);
  co_return connection;
}

}  // namespace sandfleet
