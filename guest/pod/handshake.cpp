#include "guest/pod/handshake.hpp"

#include <netinet/in.h>
#include <sodium.h>
#include <sys/socket.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <deque>

#include "guest/layout.hpp"
#include "guest/poll_set.hpp"
#include "os/files.hpp"
#include "os/keep_alive.hpp"

namespace sandfleet {
namespace {

// Past this number the oldest connection is dropped, so that silent peers cannot keep the daemon out.
constexpr std::size_t kMostPeers = 64;

std::string hash_of(std::string_view secret) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> sum{};
  crypto_hash_sha256(sum.data(), reinterpret_cast<const unsigned char*>(secret.data()), secret.size());
  std::string text;
  boost::algorithm::hex_lower(sum, std::back_inserter(text));
  return text;
}

// One IPv6 socket accepts both families. A node without IPv6 gets an IPv4 socket.
UniqueFd listen_on_all() {
  constexpr int kType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
  const sockaddr_in6 both{.sin6_family = AF_INET6, .sin6_port = htons(layout::kPodPort)};
  const sockaddr_in old{.sin_family = AF_INET, .sin_port = htons(layout::kPodPort)};
  UniqueFd listener(::socket(AF_INET6, kType, 0));
  if (!listener || ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&both), sizeof both) < 0) {
    listener.reset(checked(::socket(AF_INET, kType, 0), "socket"));
    checked(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&old), sizeof old), "bind");
  }
  checked(::listen(listener.get(), kMostPeers), "listen");
  return listener;
}

// Reads more of the secret. Closes the connection if the secret is wrong or the peer has hung up.
bool has_sent_secret(PodConnection& peer, std::string_view secret_hash) {
  std::array<char, layout::kPodSecretBytes> part{};
  const ssize_t size = ::recv(peer.socket.get(), part.data(), part.size() - peer.sent.size(), MSG_DONTWAIT);
  if (size > 0) peer.sent.append(part.data(), size);
  const bool is_whole = peer.sent.size() == part.size();
  if (is_whole && hash_of(peer.sent) == secret_hash) return true;
  if (is_whole || size <= 0) peer.socket.reset();
  return false;
}

}  // namespace

PodConnection accept_daemon(std::string_view secret_hash, std::chrono::seconds timeout) {
  using Clock = std::chrono::steady_clock;
  const UniqueFd listener = listen_on_all();
  std::deque<PodConnection> peers;
  for (const auto end = Clock::now() + timeout; Clock::now() < end;) {
    PollSet poll;
    poll.wake_within(std::chrono::seconds(1));
    poll.watch(listener.get(), POLLIN);
    for (const PodConnection& peer : peers) poll.watch(peer.socket.get(), POLLIN);
    poll.wait();
    for (PodConnection& peer : peers) {
      if (!poll.is_ready(peer.socket.get()) || !has_sent_secret(peer, secret_hash)) continue;
      keep_alive(peer.socket.get());
      return std::move(peer);
    }
    std::erase_if(peers, [](const PodConnection& peer) { return !peer.socket; });
    if (UniqueFd socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
      peers.push_back({std::move(socket)});
    if (peers.size() > kMostPeers) peers.pop_front();
  }
  throw std::runtime_error("the daemon did not connect");
}

}  // namespace sandfleet
