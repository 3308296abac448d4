#include "backends/kubernetes/knock.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/write.hpp>

#include "async/into.hpp"
#include "guest/layout.hpp"
#include "os/keep_alive.hpp"

namespace sandfleet {

Task<UniqueFd> knock(Clock& clock, std::string address, const PodIdentity& identity) {
  using Tcp = asio::ip::tcp;
  const Tcp::endpoint guest(asio::ip::make_address(address), layout::kPodPort);
  Tcp::socket socket(co_await asio::this_coro::executor);
  // A network policy drops packets until it has heard of the pod, and TCP would wait ever longer to repeat them.
  const auto deadline = clock.after(std::chrono::seconds(1), [&socket] {
    boost::system::error_code ignored;
    socket.close(ignored);
  });
  boost::system::error_code error;
  co_await socket.async_connect(guest, into(error));
  if (error || !socket.is_open()) co_return UniqueFd();

  deadline->set(clock.now() + std::chrono::seconds(10));
  keep_alive(socket.native_handle());
  std::string answer(identity.answer.size(), '\0');
  co_await asio::async_write(socket, asio::buffer(identity.secret), into(error));
  if (!error) co_await asio::async_read(socket, asio::buffer(answer), into(error));
  if (error || answer != identity.answer)
    throw std::runtime_error("what listens at " + address + " is not the pod's guest");
  co_return UniqueFd(socket.release());
}

}  // namespace sandfleet
