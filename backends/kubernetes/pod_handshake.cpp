#include "backends/kubernetes/pod_handshake.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "async/into.hpp"
#include "backends/kubernetes/pod_tunnel.hpp"
#include "guest/layout.hpp"
#include "guest/sealed_stream.hpp"
#include "os/keep_alive.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

using Tcp = asio::ip::tcp;
using Direction = MessageLabel::Direction;

bool is_guests_greeting(SealedStream& received, std::string_view bytes) try {
  return received.unseal(bytes).empty() && received.has_passed_an_empty_record();
} catch (const std::runtime_error&) {
  return false;
}

// One attempt to reach a pod's guest. A step that is late, or is under way at `stop`, fails.
class Attempt {
 public:
  Attempt(const Executor& executor, Clock& clock, const std::stop_token& stop)
      : clock_(clock),
        socket_(executor),
        deadline_(clock.make_alarm([this] { close(); })),
        on_stop_(stop, [this] { close(); }) {}

  // A network policy drops packets until it has learned of a pod, and TCP would retry ever more slowly. So this gives
  // up after a second, and lets the caller try again.
  Task<bool> connect(std::string address) {
    boost::system::error_code error;
    const Tcp::endpoint guest(asio::ip::make_address(address), layout::kPodPort);
    deadline_->set(clock_.now() + std::chrono::seconds(1));
    co_await socket_.async_connect(guest, into(error));
    if (error || !socket_.is_open()) co_return false;
    deadline_->set(clock_.now() + std::chrono::seconds(10));
    keep_alive(socket_.native_handle());
    co_return true;
  }

  // Returns no bytes on failure.
  Task<std::string> read(std::size_t size) {
    boost::system::error_code error;
    std::string bytes(size, '\0');
    co_await asio::async_read(socket_, asio::buffer(bytes), into(error));
    if (error) bytes.clear();
    co_return bytes;
  }

  // Returns no descriptor unless the answer to `proof` is sealed with `key`.
  Task<UniqueFd> prove_and_open(std::string proof, std::string key, std::stop_token killed) {
    boost::system::error_code error;
    co_await asio::async_write(socket_, asio::buffer(proof), into(error));
    if (error) co_return UniqueFd();
    const std::string greeting = co_await read(SealedStream::kEmptyRecordBytes);
    SealedStream received(key, Direction::from_guest);
    if (!is_guests_greeting(received, greeting) || !socket_.is_open()) co_return UniqueFd();
    co_return open_pod_tunnel(std::move(socket_), SealedStream(key, Direction::to_guest), std::move(received),
                              std::move(killed));
  }

 private:
  void close() {
    boost::system::error_code ignored;
    socket_.close(ignored);
  }

  Clock& clock_;
  Tcp::socket socket_;
  std::unique_ptr<Alarm> deadline_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace

Task<UniqueFd> connect_to_pod(Clock& clock, std::string address, const PodIdentity& identity, std::stop_token killed) {
  const Executor executor = co_await asio::this_coro::executor;
  Attempt attempt(executor, clock, std::stop_token());
  const bool is_connected = co_await attempt.connect(address);
  if (!is_connected) co_return UniqueFd();
  UniqueFd channel =
      co_await attempt.prove_and_open(identity.secret, channel_key(identity.secret, identity.key_share), killed);
  if (!channel) throw std::runtime_error("what listens at " + address + " is not the pod's guest");
  co_return channel;
}

Task<UniqueFd> reconnect_to_pod(Clock& clock, std::string address, std::string secret, std::stop_token stop,
                                std::stop_token killed) {
  if (stop.stop_requested()) co_return UniqueFd();
  const Executor executor = co_await asio::this_coro::executor;
  Attempt attempt(executor, clock, stop);
  const bool is_connected = co_await attempt.connect(address);
  if (!is_connected) co_return UniqueFd();
  const std::string guests_challenge = co_await attempt.read(LaterSecrets::kChallengeBytes);
  if (guests_challenge.empty()) co_return UniqueFd();
  const std::string challenge = random_hex(LaterSecrets::kChallengeBytes);
  const LaterSecrets secrets = later_secrets(secret, guests_challenge, challenge);
  co_return co_await attempt.prove_and_open(challenge + secrets.proof, secrets.key, killed);
}

}  // namespace sandfleet
