#include "guest/pod/handshake.hpp"

#include <ifaddrs.h>
#include <sodium.h>
#include <sys/socket.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <memory>

#include "guest/layout.hpp"
#include "guest/sealed_stream.hpp"
#include "os/keep_alive.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

// Past this number the oldest connection is dropped, so that silent peers cannot keep the daemon out. It is well under
// the least `max_open_files`.
constexpr std::size_t kMostPeers = 48;

std::string hash_of(std::string_view secret) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> sum{};
  crypto_hash_sha256(sum.data(), reinterpret_cast<const unsigned char*>(secret.data()), secret.size());
  std::string text;
  boost::algorithm::hex_lower(sum, std::back_inserter(text));
  return text;
}

// Returns no descriptor on failure, with the cause in errno.
template <typename Address>
UniqueFd bound_socket(int family, const Address& address, const std::string& device) {
  UniqueFd socket(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return {};
  const int yes = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);  // The first connection still has the port.
  // Where sockets cannot be tied to a device, programs get none.
  if (!device.empty())
    ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, device.c_str(), static_cast<socklen_t>(device.size()));
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) return {};
  return socket;
}

// One IPv6 socket accepts both families. A node without IPv6 gets an IPv4 socket.
UniqueFd listen_on(const std::string& device) {
  const sockaddr_in6 both{.sin6_family = AF_INET6, .sin6_port = htons(layout::kPodPort)};
  const sockaddr_in old{.sin_family = AF_INET, .sin_port = htons(layout::kPodPort)};
  UniqueFd listener = bound_socket(AF_INET6, both, device);
  if (!listener) listener = bound_socket(AF_INET, old, device);
  checked(listener ? ::listen(listener.get(), SOMAXCONN) : -1, "listening for the daemon");
  return listener;
}

in6_addr as_ipv6(const sockaddr* address) {
  if (address->sa_family == AF_INET6) return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  in6_addr mapped{};
  if (address->sa_family != AF_INET) return mapped;
  mapped.s6_addr16[5] = 0xffff;
  mapped.s6_addr32[3] = reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
  return mapped;
}

std::string device_with(const in6_addr& address) {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "listing the pod's addresses");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, ::freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr) continue;
    const in6_addr other = as_ipv6(each->ifa_addr);
    if (IN6_ARE_ADDR_EQUAL(&other, &address)) return each->ifa_name;
  }
  throw std::system_error(ENODEV, std::generic_category(), "finding the pod's network device");
}

}  // namespace

PodListener::PodListener(Handshake handshake, const std::string& device)
    : handshake_(std::move(handshake)), socket_(listen_on(device)) {}

void PodListener::watch(PollSet& poll) const {
  poll.watch(socket_.get(), POLLIN);
  for (const Peer& peer : peers_) poll.watch(peer.socket.get(), POLLIN);
}

std::optional<PodConnection> PodListener::proceed(const PollSet& poll) {
  for (Peer& peer : peers_) {
    std::optional<std::string> key = poll.is_ready(peer.socket.get()) ? read_answer(peer) : std::nullopt;
    if (!key) continue;
    keep_alive(peer.socket.get());
    PodConnection daemon{std::move(peer.socket), std::move(*key)};
    // The answer of an attempt that the daemon has given up may still arrive, and must not replace this connection.
    peers_.clear();
    return daemon;
  }
  std::erase_if(peers_, [](const Peer& peer) { return !peer.socket; });
  if (poll.is_ready(socket_.get())) accept_peer();
  return std::nullopt;
}

void PodListener::accept_peer() {
  UniqueFd socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return;
  std::string challenge = random_hex(handshake_.challenge_bytes);
  if (::send(socket.get(), challenge.data(), challenge.size(), MSG_NOSIGNAL) != std::ssize(challenge)) return;
  peers_.push_back({std::move(socket), std::move(challenge), {}});
  if (peers_.size() > kMostPeers) peers_.pop_front();
}

// Returns the key once the whole answer is there. Closes the connection if the answer is wrong or the peer has hung up.
std::optional<std::string> PodListener::read_answer(Peer& peer) const {
  std::string part(handshake_.answer_bytes - peer.answer.size(), '\0');
  const ssize_t size = ::recv(peer.socket.get(), part.data(), part.size(), 0);
  if (size > 0) peer.answer.append(part, 0, size);
  const bool is_whole = peer.answer.size() == handshake_.answer_bytes;
  std::optional<std::string> key = is_whole ? handshake_.check(peer.challenge, peer.answer) : std::nullopt;
  if (!key && (is_whole || size <= 0)) peer.socket.reset();
  return key;
}

PodConnection accept_first_daemon(std::string_view secret_hash, std::string_view key_share,
                                  std::chrono::seconds timeout) {
  using Clock = std::chrono::steady_clock;
  const auto check = [&](std::string_view /*challenge*/, std::string_view secret) {
    return hash_of(secret) == secret_hash ? std::optional(channel_key(secret, key_share)) : std::nullopt;
  };
  PodListener listener({.answer_bytes = layout::kPodSecretBytes, .check = check}, /*device=*/"");
  for (const auto end = Clock::now() + timeout; Clock::now() < end;) {
    PollSet poll;
    poll.wake_within(std::chrono::seconds(1));
    listener.watch(poll);
    poll.wait();
    if (std::optional<PodConnection> daemon = listener.proceed(poll)) return std::move(*daemon);
  }
  throw std::runtime_error("the daemon did not connect");
}

in6_addr own_address(int connection) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  checked(::getsockname(connection, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return as_ipv6(reinterpret_cast<const sockaddr*>(&address));
}

PodListener listen_for_later_daemons(std::string secret, const in6_addr& address) {
  auto check = [secret = std::move(secret)](std::string_view challenge, std::string_view answer) {
    const LaterSecrets expected = later_secrets(secret, challenge, answer.substr(0, LaterSecrets::kChallengeBytes));
    const std::string_view proof = answer.substr(LaterSecrets::kChallengeBytes);
    const bool is_right = sodium_memcmp(proof.data(), expected.proof.data(), proof.size()) == 0;
    return is_right ? std::optional(expected.key) : std::nullopt;
  };
  return {{.challenge_bytes = LaterSecrets::kChallengeBytes,
           .answer_bytes = LaterSecrets::kChallengeBytes + LaterSecrets::kProofBytes,
           .check = std::move(check)},
          device_with(address)};
}

}  // namespace sandfleet
