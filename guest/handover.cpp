#include "guest/handover.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>

#include "os/descriptor_passing.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// A name that begins with a NUL is abstract: it takes no room on a disk, and no program can delete it.
struct AbstractAddress {
  explicit AbstractAddress(std::string_view name) { name.copy(&address.sun_path[1], sizeof address.sun_path - 1); }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
};

UniqueFd make_datagram_socket() { return UniqueFd(checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket")); }

// The channel of a daemon that is gone may stay open and unread. A write that blocked on it would keep the supervisor
// from the next channel.
void stop_blocking(int output) { checked(::fcntl(output, F_SETFL, O_NONBLOCK), "fcntl"); }

}  // namespace

void HandoverSocket::open(const std::string& secret) {
  secret_ = secret;
  socket_ = make_datagram_socket();
  checked(::bind(socket_.get(), AbstractAddress(name_).get(), sizeof(sockaddr_un)), "bind");
  stop_blocking(first_output_);
}

void HandoverSocket::watch(PollSet& poll) const { poll.watch(socket_.get(), POLLIN); }

std::optional<ChannelEnds> HandoverSocket::proceed(const PollSet& poll) {
  if (!poll.is_ready(socket_.get())) return std::nullopt;
  std::array<std::byte, kHandoverSecretBytes> given{};
  PassedDescriptors passed;
  const ssize_t size = receive_with_descriptors(socket_.get(), given, passed, MSG_DONTWAIT);
  const bool has_secret = size == std::ssize(secret_) && sodium_memcmp(given.data(), secret_.data(), size) == 0;
  if (!has_secret || !passed[1]) return std::nullopt;
  stop_blocking(passed[1].get());
  lifeline_ = std::move(passed[2]);
  return ChannelEnds{std::move(passed[0]), std::move(passed[1])};
}

bool hand_over(std::string_view name, std::string_view secret, std::span<const int> descriptors) {
  const UniqueFd socket = make_datagram_socket();
  const bool is_sent = ::connect(socket.get(), AbstractAddress(name).get(), sizeof(sockaddr_un)) == 0 &&
                       send_with_descriptors(socket.get(), std::as_bytes(std::span(secret)), descriptors, 0) >= 0;
  if (!is_sent && errno != ECONNREFUSED) checked(-1, "the supervisor's socket");
  return is_sent;
}

int hand_over_standard_streams(std::string_view name) {
  write_all(STDOUT_FILENO, kHandoverGreeting, "standard output");
  std::string secret;
  while (secret.size() < kHandoverSecretBytes) {
    const auto [size, bytes] = read_chunk(STDIN_FILENO, kHandoverSecretBytes - secret.size());
    if (size <= 0) return 1;
    secret += bytes;
  }
  Pipe lifeline = make_pipe();
  const std::array descriptors{STDIN_FILENO, STDOUT_FILENO, lifeline.write.get()};
  if (!hand_over(name, secret, descriptors)) return 1;
  lifeline.write.reset();
  std::array<pollfd, 2> hang_ups{{{.fd = STDIN_FILENO, .events = POLLRDHUP}, {.fd = lifeline.read.get()}}};
  checked(TEMP_FAILURE_RETRY(::poll(hang_ups.data(), hang_ups.size(), -1)), "poll");
  return 0;
}

}  // namespace sandfleet
