#include "guest/pod/tunnel.hpp"

#include <sys/socket.h>

#include <cstdio>

#include "guest/pod/signal_free_thread.hpp"
#include "guest/sealed_stream.hpp"

namespace sandfleet {
namespace {

using Direction = MessageLabel::Direction;

// Relays one direction until either socket ends or a record is forged, and then shuts down the supervisor's socket.
void carry(int from, int to, SealedStream stream, std::string (SealedStream::*convert)(std::string_view), int plain) {
  std::string bytes(SealedStream::kMostTextBytes, '\0');
  try {
    for (ssize_t size = 0; (size = ::read(from, bytes.data(), bytes.size())) > 0;)
      write_all(to, (stream.*convert)({bytes.data(), static_cast<std::size_t>(size)}), "the channel");
  } catch (const std::runtime_error& error) {
    std::fputs(error.what(), stderr);
  }
  ::shutdown(plain, SHUT_RDWR);
}

}  // namespace

Tunnel::Tunnel(UniqueFd network, const std::string& key)
    : network_(std::move(network)), plain_(make_socket_pair(SOCK_STREAM)) {
  SealedStream sent(key, Direction::from_guest);
  write_all(network_.get(), sent.seal({}), "the channel");
  const int outer = network_.get();
  const int inner = plain_.ours.get();
  sender_ = start_signal_free_thread([=] { carry(inner, outer, sent, &SealedStream::seal, inner); });
  receiver_ =
      start_signal_free_thread([=] { carry(outer, inner, {key, Direction::to_guest}, &SealedStream::unseal, inner); });
}

Tunnel::~Tunnel() {
  ::shutdown(plain_.theirs.get(), SHUT_RDWR);
  sender_.join();
  ::shutdown(network_.get(), SHUT_RDWR);
  receiver_.join();
}

}  // namespace sandfleet
