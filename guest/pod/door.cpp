#include "guest/pod/door.hpp"

// The newer interface would link all of OpenSSL's ciphers into a static program.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <netinet/in.h>
#include <openssl/sha.h>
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

// The oldest gives way, so that silent callers cannot keep the daemon out.
constexpr std::size_t kMostCallers = 64;

struct Caller {
  UniqueFd socket;
  std::string sent;
};

std::string hash_of(std::string_view secret) {
  SHA256_CTX context;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  SHA256_Init(&context);
  SHA256_Update(&context, secret.data(), secret.size());
  SHA256_Final(sum.data(), &context);
  std::string text;
  boost::algorithm::hex_lower(sum, std::back_inserter(text));
  return text;
}

// One socket takes both families, unless the node has no IPv6.
UniqueFd listen_on_all() {
  constexpr int kType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
  const sockaddr_in6 both{.sin6_family = AF_INET6, .sin6_port = htons(layout::kPodPort)};
  const sockaddr_in old{.sin_family = AF_INET, .sin_port = htons(layout::kPodPort)};
  UniqueFd listener(::socket(AF_INET6, kType, 0));
  if (!listener || ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&both), sizeof both) < 0) {
    listener.reset(checked(::socket(AF_INET, kType, 0), "socket"));
    checked(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&old), sizeof old), "bind");
  }
  checked(::listen(listener.get(), kMostCallers), "listen");
  return listener;
}

// Hangs up on one that has sent anything else.
bool has_sent_secret(Caller& caller, std::string_view secret_hash) {
  std::array<char, layout::kPodSecretBytes> part{};
  const ssize_t size = ::recv(caller.socket.get(), part.data(), part.size() - caller.sent.size(), MSG_DONTWAIT);
  if (size > 0) caller.sent.append(part.data(), size);
  const bool is_whole = caller.sent.size() == part.size();
  if (is_whole && hash_of(caller.sent) == secret_hash) return true;
  if (is_whole || size <= 0) caller.socket.reset();
  return false;
}

}  // namespace

UniqueFd admit_daemon(std::string_view secret_hash, std::string_view answer, std::chrono::seconds patience) {
  using Clock = std::chrono::steady_clock;
  const UniqueFd listener = listen_on_all();
  std::deque<Caller> callers;
  for (const auto end = Clock::now() + patience; Clock::now() < end;) {
    PollSet poll;
    poll.wake_within(std::chrono::seconds(1));
    poll.watch(listener.get(), POLLIN);
    for (const Caller& caller : callers) poll.watch(caller.socket.get(), POLLIN);
    poll.wait();
    for (Caller& caller : callers) {
      if (!poll.is_ready(caller.socket.get()) || !has_sent_secret(caller, secret_hash)) continue;
      keep_alive(caller.socket.get());
      write_all(caller.socket.get(), answer, "the channel");
      return std::move(caller.socket);
    }
    std::erase_if(callers, [](const Caller& caller) { return !caller.socket; });
    if (UniqueFd socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
      callers.push_back({std::move(socket)});
    if (callers.size() > kMostCallers) callers.pop_front();
  }
  throw std::runtime_error("the daemon did not connect");
}

}  // namespace sandfleet
