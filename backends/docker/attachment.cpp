#include "backends/docker/attachment.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/endian/conversion.hpp>

#include "async/condition.hpp"
#include "backends/docker/engine_stream.hpp"
#include "guest/handover.hpp"
#include "guest/layout.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

using Local = asio::local::stream_protocol;

constexpr std::size_t kChunkBytes = 16'384;
// The engine's header before each piece of output: the stream's number, three zeros, and the piece's size.
constexpr std::size_t kHeaderBytes = 8;
constexpr char kStandardOutput = 1;

// The command that hands a new channel to the guest. It runs as another user than the sandbox's programs, so that none
// of them can kill it or reach its streams.
std::string handover_command(const DockerSettings& settings) {
  constexpr unsigned kNobody = 65'534;
  const nlohmann::json command{{"Cmd", nlohmann::json::array({layout::kGuest, "hand-over"})},
                               {"User", fmt::format("{0}:{0}", settings.user == kNobody ? kNobody - 1 : kNobody)},
                               {"WorkingDir", "/"},
                               {"AttachStdin", true},
                               {"AttachStdout", true}};
  return command.dump();
}

}  // namespace

// Copies bytes between the engine and the channel. The attachment shares it with the two copying coroutines.
struct Attachment::Relay {
  explicit Relay(const Executor& executor) : channel(executor) {}

  void close() {
    boost::system::error_code ignored;
    if (engine) engine->close();
    channel.close(ignored);
    closed.notify();
  }

  // Consumes `unread` up to any incomplete header, and returns the standard output in it.
  std::string take_output() {
    std::string taken;
    std::string_view rest = unread;
    while (left > 0 ? !rest.empty() : rest.size() >= kHeaderBytes) {
      if (left == 0) {
        is_output = rest.front() == kStandardOutput;
        left = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&rest[4]));
        rest.remove_prefix(kHeaderBytes);
      }
      const std::string_view piece = rest.substr(0, left);
      if (is_output) taken += piece;
      rest.remove_prefix(piece.size());
      left -= piece.size();
    }
    unread = std::string(rest);
    return taken;
  }

  Task<> receive(std::string& chunk) {
    const std::size_t size = co_await engine->read_some(chunk);
    unread.append(chunk, 0, size);
  }

  // Makes a POST request that turns the connection into the standard streams of a process.
  Task<> upgrade(const Engine& to, std::string path, std::string body) {
    const std::string request = fmt::format(
        "POST {} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n"
        "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
        to.versioned(path), body.size(), body);
    engine = make_engine_stream(to);
    co_await engine->connect();
    co_await engine->write(request);
    constexpr std::string_view kEndOfHead = "\r\n\r\n";
    std::string chunk(kChunkBytes, '\0');
    while (unread.find(kEndOfHead) == std::string::npos && unread.size() < kChunkBytes) co_await receive(chunk);
    const std::string status = unread.substr(0, unread.find('\r'));
    if (!status.starts_with("HTTP/1.1 101") && !status.starts_with("HTTP/1.1 200")) {
      // Podman sets the container up at this point, so the body may have the runtime's reason.
      const std::string reason = unread.substr(std::min(unread.find('{'), unread.size()));
      throw std::runtime_error(fmt::format("the container engine refused to attach: {} {:.500}", status, reason));
    }
    unread.erase(0, unread.find(kEndOfHead) + kEndOfHead.size());
  }

  // Reads until `output` has that many bytes.
  Task<> await_output(std::size_t bytes, std::string& chunk) {
    for (output += take_output(); output.size() < bytes; output += take_output()) co_await receive(chunk);
  }

  Task<> pass_output(std::string& chunk) {
    co_await await_output(1, chunk);
    const std::string bytes = std::exchange(output, {});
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

  // Returns the channel's socket.
  static UniqueFd begin_carrying(const std::shared_ptr<Relay>& self) {
    SocketPair sockets = make_socket_pair(SOCK_STREAM);
    self->channel.assign(Local(), sockets.ours.release());
    for (const auto pass : {&Relay::pass_output, &Relay::pass_input})
      spawn(self->channel.get_executor(), carry(self, pass));
    return std::move(sockets.theirs);
  }

  std::unique_ptr<EngineStream> engine;
  Local::socket channel;
  Condition closed;
  std::string unread;    // As the engine sent it.
  std::string output;    // Taken from `unread`, and yet to be passed on.
  std::size_t left = 0;  // The bytes of the current piece that are still to come.
  bool is_output = false;
  bool has_sent = false;
};

Attachment::Attachment(const Executor& executor) : relay_(std::make_shared<Relay>(executor)) {}

void Attachment::close() { relay_->close(); }

bool Attachment::has_sent() const { return relay_->has_sent; }

Task<> Attachment::await_close() {
  while (relay_->channel.is_open()) co_await relay_->closed.wait();
}

Task<UniqueFd> Attachment::open(const Engine& engine, std::string container_path) {
  co_await relay_->upgrade(engine, container_path + "/attach?stream=1&stdin=1&stdout=1", "");
  co_return Relay::begin_carrying(relay_);
}

// The secret goes in as input, because every program in the container can read a command's arguments.
Task<UniqueFd> Attachment::reopen(Engine& engine, std::string container_path, std::string secret,
                                  std::stop_token stop) {
  const nlohmann::json made =
      co_await engine.request("POST", container_path + "/exec", handover_command(engine.settings()), stop);
  if (stop.stop_requested()) throw std::runtime_error("the adoption was cancelled");
  close();
  relay_ = std::make_shared<Relay>(engine.executor());
  const std::stop_callback on_stop(stop, [this] { close(); });
  co_await relay_->upgrade(engine, "/exec/" + made.value("Id", "") + "/start", "{}");
  std::string chunk(kChunkBytes, '\0');
  co_await relay_->await_output(kHandoverGreeting.size(), chunk);
  if (const std::string printed = std::exchange(relay_->output, {}); printed != kHandoverGreeting)
    throw std::runtime_error(fmt::format("cannot run the guest in the container: {:.500}", printed));
  co_await relay_->engine->write(secret);
  co_await relay_->await_output(1, chunk);
  co_return Relay::begin_carrying(relay_);
}

}  // namespace sandfleet
