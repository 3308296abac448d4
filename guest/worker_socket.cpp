#include "guest/worker_socket.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <span>
#include <stdexcept>

#include "guest/layout.hpp"
#include "guest/supervisor_badge.hpp"
#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

struct WorkerMessage {
  std::byte kind{};
  PassedDescriptors passed;
};

WorkerMessage receive_from_worker(int socket) {
  WorkerMessage message;
  if (receive_with_descriptors(socket, std::span(&message.kind, 1), message.passed, 0) <= 0)
    throw std::runtime_error("the worker is gone");
  return message;
}

// `descriptor` may be -1 for none.
void send_to_worker(std::byte kind, int descriptor) {
  const std::span passed(&descriptor, descriptor < 0 ? 0 : 1);
  checked(send_with_descriptors(layout::kParentFd, std::span(&kind, 1), passed, 0), "answering the worker");
}

void put_in_place(const UniqueFd& file, int number) { checked(::dup3(file.get(), number, O_CLOEXEC), "dup3"); }

}  // namespace

ChannelEnds WorkerSocket::take_first() { return {std::move(receive_from_worker(layout::kParentFd).passed[0])}; }

void WorkerSocket::watch(PollSet& poll) const { poll.watch(layout::kParentFd, POLLIN); }

std::optional<ChannelEnds> WorkerSocket::proceed(const PollSet& poll) {
  if (!poll.is_ready(layout::kParentFd)) return std::nullopt;
  WorkerMessage message = receive_from_worker(layout::kParentFd);
  if (message.kind == kPark) park();
  if (!message.passed[0]) return std::nullopt;  // A channel is also dropped for want of a descriptor.
  return ChannelEnds{std::move(message.passed[0])};
}

// Until the channel comes back, its descriptor is /dev/null. So a restored copy, which never gets it, reads an end.
void WorkerSocket::park() const {
  const int channel = channel_.fd();
  SocketPair own;
  UniqueFd nothing;
  try {
    own = make_socket_pair(SOCK_STREAM);
    nothing = open_file("/dev/null", O_RDWR);
  } catch (const std::system_error&) {
    return send_to_worker(kCannotPark, -1);
  }
  send_to_worker(kPark, channel);
  if (channel >= 0) put_in_place(nothing, channel);
  if (has_supervisor_badge()) checked(::prctl(PR_SET_DUMPABLE, 1, 0, 0, 0), "prctl");
  put_in_place(own.theirs, layout::kParentFd);
  nothing.reset();  // These two make room for the descriptors that will come.
  own.theirs.reset();

  const WorkerMessage message = receive_from_worker(own.ours.get());
  checked(::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "prctl");
  put_in_place(message.passed[0], layout::kParentFd);
  if (channel >= 0 && message.passed[1]) put_in_place(message.passed[1], channel);
}

}  // namespace sandfleet
