#include "guest/worker_socket.hpp"

#include <span>
#include <stdexcept>

#include "guest/layout.hpp"
#include "os/descriptor_passing.hpp"

namespace sandfleet {

std::optional<ChannelEnds> WorkerSocket::take() {
  std::byte message{};
  PassedDescriptors passed;
  if (receive_with_descriptors(layout::kParentFd, std::span(&message, 1), passed, 0) <= 0)
    throw std::runtime_error("the worker is gone");
  if (!passed[0]) return std::nullopt;
  return ChannelEnds{std::move(passed[0])};
}

void WorkerSocket::watch(PollSet& poll) const { poll.watch(layout::kParentFd, POLLIN); }

std::optional<ChannelEnds> WorkerSocket::proceed(const PollSet& poll) {
  return poll.is_ready(layout::kParentFd) ? take() : std::nullopt;
}

}  // namespace sandfleet
