#include "backends/kubernetes/knock.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "async/into.hpp"
#include "guest/layout.hpp"
#include "guest/sealed_stream.hpp"
#include "os/files.hpp"
#include "os/keep_alive.hpp"

namespace sandfleet {
namespace {

using Tcp = asio::ip::tcp;
using Local = asio::local::stream_protocol;
using Direction = MessageLabel::Direction;

// The sockets and cipher states of one tunnel. Its two relaying coroutines share ownership.
struct PodTunnel {
  Tcp::socket network;
  Local::socket plain;
  SealedStream sent;
  SealedStream received;

  void close() {
    boost::system::error_code ignored;
    network.close(ignored);
    plain.close(ignored);
  }
};

Task<> send_records(std::shared_ptr<PodTunnel> tunnel) {
  try {
    for (;;) {
      co_await tunnel->plain.async_wait(Local::socket::wait_read, asio::use_awaitable);  // Idle pods hold no buffer.
      std::string bytes(std::clamp<std::size_t>(tunnel->plain.available(), 1, SealedStream::kMostTextBytes), '\0');
      bytes.resize(co_await tunnel->plain.async_read_some(asio::buffer(bytes), asio::use_awaitable));
      const std::string record = tunnel->sent.seal(bytes);
      co_await asio::async_write(tunnel->network, asio::buffer(record), asio::use_awaitable);
    }
  } catch (const boost::system::system_error&) {
    // Shut down without closing, so that what the guest sent before it ended can still be read.
    boost::system::error_code ignored;
    tunnel->network.shutdown(Tcp::socket::shutdown_both, ignored);
  }
}

Task<> receive_records(std::shared_ptr<PodTunnel> tunnel) {
  std::string bytes(16'384, '\0');
  try {
    for (;;) {
      const std::size_t size = co_await tunnel->network.async_read_some(asio::buffer(bytes), asio::use_awaitable);
      const std::string text = tunnel->received.unseal({bytes.data(), size});
      co_await asio::async_write(tunnel->plain, asio::buffer(text), asio::use_awaitable);
    }
  } catch (const boost::system::system_error&) {
    tunnel->close();
  } catch (const std::runtime_error& error) {
    spdlog::warn("closing the connection to a pod: {}", error.what());
    tunnel->close();
  }
}

bool is_guests_greeting(SealedStream& received, std::string_view bytes) try {
  return received.unseal(bytes).empty() && received.has_passed_a_record();
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace

Task<UniqueFd> knock(Clock& clock, std::string address, const PodIdentity& identity) {
  const Executor executor = co_await asio::this_coro::executor;
  const Tcp::endpoint guest(asio::ip::make_address(address), layout::kPodPort);
  Tcp::socket socket(executor);
  // A network policy drops packets until it has learned of the pod, and TCP would retry ever more slowly. So give up
  // after a second, and let the caller try again.
  const auto deadline = clock.after(std::chrono::seconds(1), [&socket] {
    boost::system::error_code ignored;
    socket.close(ignored);
  });
  boost::system::error_code error;
  co_await socket.async_connect(guest, into(error));
  if (error || !socket.is_open()) co_return UniqueFd();

  deadline->set(clock.now() + std::chrono::seconds(10));
  keep_alive(socket.native_handle());
  const std::string key = channel_key(identity.secret, identity.key_share);
  SealedStream received(key, Direction::from_guest);
  std::string greeting(SealedStream::kEmptyRecordBytes, '\0');
  co_await asio::async_write(socket, asio::buffer(identity.secret), into(error));
  if (!error) co_await asio::async_read(socket, asio::buffer(greeting), into(error));
  if (error || !is_guests_greeting(received, greeting))
    throw std::runtime_error("what listens at " + address + " is not the pod's guest");

  SocketPair plain = make_socket_pair(SOCK_STREAM);
  const auto tunnel = std::make_shared<PodTunnel>(PodTunnel{.network = std::move(socket),
                                                            .plain = {executor, Local(), plain.ours.release()},
                                                            .sent = {key, Direction::to_guest},
                                                            .received = std::move(received)});
  spawn(executor, send_records(tunnel));
  spawn(executor, receive_records(tunnel));
  co_return std::move(plain.theirs);
}

}  // namespace sandfleet
