#include "guest/pod/tunnel.hpp"

#include <sys/socket.h>

#include <cstdio>

namespace sandfleet {
namespace {

// Returns nothing at the socket's end, and no bytes if none have come.
std::optional<std::string_view> receive_some(const UniqueFd& socket, std::string& buffer) {
  const ssize_t size = ::recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size == 0 || (size < 0 && errno != EAGAIN)) return std::nullopt;
  return std::string_view(buffer.data(), std::max<ssize_t>(size, 0));
}

// Drops the bytes if the peer is gone, since what the peer sent before that must still be read.
void send_some(const UniqueFd& socket, std::string& bytes) {
  if (bytes.empty()) return;
  const ssize_t size = ::send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size >= 0 || errno != EAGAIN) bytes.erase(0, size < 0 ? bytes.size() : size);
}

}  // namespace

Tunnel::Tunnel(PodConnection daemon, UniqueFd plain)
    : network_(std::move(daemon.socket)),
      plain_(std::move(plain)),
      sent_(daemon.key, MessageLabel::Direction::from_guest),
      received_(daemon.key, MessageLabel::Direction::to_guest),
      to_daemon_(sent_.seal({})),
      read_buffer_(SealedStream::kMostTextBytes, '\0') {}

void Tunnel::watch(PollSet& poll) const {
  to_daemon_.empty() ? poll.watch(plain_.get(), POLLIN) : poll.watch(network_.get(), POLLOUT);
  to_supervisor_.empty() ? poll.watch(network_.get(), POLLIN) : poll.watch(plain_.get(), POLLOUT);
}

bool Tunnel::proceed(const PollSet& poll) try {
  if (to_daemon_.empty() && poll.is_ready(plain_.get())) {
    const std::optional<std::string_view> text = receive_some(plain_, read_buffer_);
    if (!text) return false;
    if (!text->empty()) to_daemon_ = sent_.seal(*text);
  }
  send_some(network_, to_daemon_);
  if (to_supervisor_.empty() && poll.is_ready(network_.get())) {
    const std::optional<std::string_view> records = receive_some(network_, read_buffer_);
    if (!records) return false;
    to_supervisor_ = received_.unseal(*records);
  }
  send_some(plain_, to_supervisor_);
  return true;
} catch (const std::runtime_error& error) {
  std::fputs(error.what(), stderr);
  return false;
}

}  // namespace sandfleet
