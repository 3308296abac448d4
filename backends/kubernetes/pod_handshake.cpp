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

namespace sandfleet {
namespace {

using Tcp = asio::ip::tcp;
using Direction = MessageLabel::Direction;

bool is_guests_greeting(SealedStream& received, std::string_view bytes) try {
  return received.unseal(bytes).empty() && received.has_passed_a_record();
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace

Task<UniqueFd> connect_to_pod(Clock& clock, std::string address, const PodIdentity& identity) {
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

  co_return open_pod_tunnel(std::move(socket), SealedStream(key, Direction::to_guest), std::move(received));
}

}  // namespace sandfleet
