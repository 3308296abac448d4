#include "guest/direct_network.hpp"

#include <fcntl.h>

#include "guest/direct_stream.hpp"
#include "guest/network_layout.hpp"
#include "guest/spawn_protocol.hpp"

namespace sandfleet {
namespace {

bool is_open(int fd) { return ::fcntl(fd, F_GETFD) >= 0; }

UniqueFd take_if_open(int fd) { return UniqueFd(is_open(fd) ? fd : -1); }

}  // namespace

InheritedNetwork inherit_network() {
  if (is_open(layout::kNameServerFd)) return {.network = std::make_unique<DirectNetwork>()};
  const UniqueFd file = take_if_open(layout::kNetworkFailureFd);
  SpawnReport report;
  if (!file || ::pread(file.get(), &report, sizeof report, 0) < 0) return {};
  return {.failure = std::string(report.step.data()) + ": " + describe_errno(report.error)};
}

DirectNetwork::DirectNetwork()
    : name_server_(UniqueFd(layout::kNameServerFd), stand_ins_),
      gate_({UniqueFd(layout::kIpv4RawFd), UniqueFd(layout::kIpv4ListenerFd)},
            {take_if_open(layout::kIpv6RawFd), take_if_open(layout::kIpv6ListenerFd)}, stand_ins_) {}

void DirectNetwork::watch_while_starting(PollSet& poll) const {
  gate_.watch(poll);
  poll.watch(name_server_.fd(), POLLIN);
}

void DirectNetwork::advance_while_starting(const PollSet& poll) {
  gate_.advance(poll);
  while (const auto attempt = gate_.take()) gate_.refuse(attempt->syn);
  if (const auto question = name_server_.receive()) name_server_.answer(*question, Verdict::unknown);
}

std::unique_ptr<Stream> DirectNetwork::open_stream(FrameType type, GuestChannel& channel, std::uint32_t id) {
  if (type == FrameType::lookup) return std::make_unique<LookupStream>(channel, id, name_server_);
  if (type == FrameType::intercept) return std::make_unique<DirectStream>(channel, id, gate_);
  return nullptr;
}

}  // namespace sandfleet
