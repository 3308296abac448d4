#include "async/splice.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "async/into.hpp"
#include "async/pacing.hpp"
#include "core/at_exit.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 20;

// Moves some bytes between `socket` and a pipe, in the direction that `wait` names. Returns how many, or 0 on failure.
Task<std::size_t> splice_some(StreamSocket& socket, StreamSocket::wait_type wait, int pipe, std::size_t most) {
  boost::system::error_code error;
  socket.native_non_blocking(true, error);
  while (!error) {
    const int fd = socket.native_handle();
    const bool is_read = wait == StreamSocket::wait_read;
    const ssize_t size = ::splice(is_read ? fd : pipe, nullptr, is_read ? pipe : fd, nullptr, most, SPLICE_F_NONBLOCK);
    if (size >= 0 || errno != EAGAIN) co_return std::max<ssize_t>(size, 0);
    if (is_read && ::sockatmark(fd) == 1) co_return 0;  // No splice passes TCP's urgent data, yet no wait would block.
    co_await socket.async_wait(wait, into(error));
  }
  co_return 0;
}

}  // namespace

Task<SpliceEnd> splice_bytes(StreamSocket& source, StreamSocket& sink, std::uint64_t bytes,
                             const std::function<void()>& on_progress) {
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) < 0) co_return SpliceEnd::source_failed;
  const AtExit close_pipe([&pipe] {
    for (const int end : pipe) ::close(end);
  });
  ::fcntl(pipe[0], F_SETPIPE_SZ, kPieceBytes);  // Past the user's quota the pipe stays small, which is only slower.
  while (bytes > 0) {
    const std::size_t most = std::min<std::uint64_t>(bytes, kPieceBytes);
    std::size_t held = co_await splice_some(source, StreamSocket::wait_read, pipe[1], most);
    if (held == 0) co_return SpliceEnd::source_failed;
    bytes -= held;
    while (held > 0) {
      const std::size_t sent = co_await splice_some(sink, StreamSocket::wait_write, pipe[0], held);
      if (sent == 0) co_return SpliceEnd::sink_failed;
      held -= sent;
      on_progress();
    }
    if (bytes > 0) co_await next_turn();
  }
  co_return SpliceEnd::done;
}

}  // namespace sandfleet
