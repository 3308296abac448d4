#include "backends/kubernetes/pod_tunnel.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "async/into.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

using Tcp = asio::ip::tcp;
using Local = asio::local::stream_protocol;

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

Task<> send_records(std::shared_ptr<PodTunnel> tunnel, std::stop_token killed) {
  try {
    for (;;) {
      co_await tunnel->plain.async_wait(Local::socket::wait_read, asio::use_awaitable);  // Idle pods hold no buffer.
      std::string bytes(std::clamp<std::size_t>(tunnel->plain.available(), 1, SealedStream::kMostTextBytes), '\0');
      bytes.resize(co_await tunnel->plain.async_read_some(asio::buffer(bytes), asio::use_awaitable));
      const std::string record = tunnel->sent.seal(bytes);
      co_await asio::async_write(tunnel->network, asio::buffer(record), asio::use_awaitable);
    }
  } catch (const boost::system::system_error&) {
    boost::system::error_code ignored;
    // This does not wait for room. If there is none, the guest ends with the deletion of its pod.
    tunnel->network.non_blocking(true, ignored);
    if (killed.stop_requested()) tunnel->network.write_some(asio::buffer(tunnel->sent.seal({})), ignored);
    // Shut down without closing, so that what the guest sent before it ended can still be read.
    tunnel->network.shutdown(Tcp::socket::shutdown_both, ignored);
  }
}

Task<> receive_records(std::shared_ptr<PodTunnel> tunnel) {
  std::string bytes(16'384, '\0');
  try {
    for (;;) {
      const std::size_t size = co_await tunnel->network.async_read_some(asio::buffer(bytes), asio::use_awaitable);
      const std::string text = tunnel->received.unseal({bytes.data(), size});
      // If the local socket has closed, `send_records` still has its last bytes to send, and then ends the connection.
      boost::system::error_code ignored;
      co_await asio::async_write(tunnel->plain, asio::buffer(text), into(ignored));
    }
  } catch (const boost::system::system_error&) {
    tunnel->close();
  } catch (const std::runtime_error& error) {
    spdlog::warn("closing the connection to a pod: {}", error.what());
    tunnel->close();
  }
}

}  // namespace

UniqueFd open_pod_tunnel(Tcp::socket network, SealedStream sent, SealedStream received, std::stop_token killed) {
  const Executor executor = network.get_executor();
  SocketPair plain = make_socket_pair(SOCK_STREAM);
  const auto tunnel = std::make_shared<PodTunnel>(PodTunnel{.network = std::move(network),
                                                            .plain = {executor, Local(), plain.ours.release()},
                                                            .sent = std::move(sent),
                                                            .received = std::move(received)});
  spawn(executor, send_records(tunnel, std::move(killed)));
  spawn(executor, receive_records(tunnel));
  return std::move(plain.theirs);
}

}  // namespace sandfleet
