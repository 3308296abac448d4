#include "worker/checkpoints/parking.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "guest/layout.hpp"
#include "guest/worker_socket.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// Gives nothing at the socket's end.
Task<std::optional<std::byte>> receive_answer(asio::posix::stream_descriptor& socket, PassedDescriptors& passed) {
  std::byte answer{};
  ssize_t size = 0;
  while ((size = receive_with_descriptors(socket.native_handle(), std::span(&answer, 1), passed, MSG_DONTWAIT)) < 0 &&
         errno == EAGAIN)
    co_await socket.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  if (size <= 0) co_return std::nullopt;
  co_return answer;
}

}  // namespace

ParkedSupervisor park_copy(UniqueFd& socket) {
  SocketPair next = make_socket_pair(SOCK_STREAM);
  socket = std::move(next.ours);
  return {.socket = std::move(next.theirs)};
}

Task<std::optional<ParkedSupervisor>> park_supervisor(Executor executor, UniqueFd& socket) {
  UniqueFd next;
  ParkedSupervisor parked = park_copy(next);
  asio::posix::stream_descriptor answers(executor, copy_descriptor(socket.get()).release());
  send_with_descriptors(socket.get(), std::span(&kPark, 1), {}, MSG_DONTWAIT);
  PassedDescriptors passed;
  const std::optional<std::byte> answer = co_await receive_answer(answers, passed);
  if (answer != kPark) co_return std::nullopt;
  parked.channel = std::move(passed[0]);
  co_await receive_answer(answers, passed);  // The supervisor closes the socket last.
  socket = std::move(next);
  co_return std::move(parked);
}

void unpark_supervisor(int init, const ParkedSupervisor& parked) {
  const UniqueFd way_in(
      static_cast<int>(checked(::syscall(SYS_pidfd_getfd, init, layout::kParentFd, 0), "reaching the supervisor")));
  const std::array sockets{parked.socket.get(), parked.channel.get()};
  checked(send_with_descriptors(way_in.get(), std::span(&kPark, 1), std::span(sockets).first(parked.channel ? 2 : 1),
                                MSG_DONTWAIT),
          "unparking the supervisor");
}

}  // namespace sandfleet
