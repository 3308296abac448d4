#include "guest/connection_stream.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "guest/layout.hpp"

namespace sandfleet {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

UniqueFd listen_as_proxy() {
  UniqueFd listener(checked(::socket(AF_INET, SOCK_STREAM | kFlags, 0), "socket"));
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(layout::kProxyPort), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int yes = 1;
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  checked(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
  checked(::listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

}  // namespace

void ConnectionStream::receive(const Frame& frame) {
  if (frame.type == FrameType::accept) {
    static const UniqueFd listener = listen_as_proxy();
    listener_ = listener.get();
  } else if (frame.type == FrameType::connect) {
    PayloadReader payload(frame.payload);
    const std::string address = payload.text();
    connect(address, static_cast<std::uint16_t>(payload.number()));
  } else if (frame.type == FrameType::data) {
    window_.receive(frame.payload.size());
    undelivered_ += frame.payload;
  } else if (frame.type == FrameType::end) {
    is_end_due_ = true;
    is_hanging_up_ = !frame.payload.empty();
  }
}

void ConnectionStream::connect(const std::string& address, std::uint16_t port) {
  if (port == layout::kProxyPort) return fail("the proxy does not connect to itself", ELOOP);
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
  const sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
  const bool is_ipv4 = ::inet_pton(AF_INET, address.c_str(), &ipv4.sin_addr) == 1;
  peer_.reset(checked(::socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | kFlags, 0), "socket"));
  const int yes = 1;
  ::setsockopt(peer_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  const int result = is_ipv4 ? ::connect(peer_.get(), reinterpret_cast<const sockaddr*>(&ipv4), sizeof ipv4)
                             : ::connect(peer_.get(), reinterpret_cast<const sockaddr*>(&ipv6), sizeof ipv6);
  if (result < 0 && errno != EINPROGRESS) checked(-1, "connect");
  is_connecting_ = true;
}

void ConnectionStream::finish_connecting() {
  // Poll again, because the supervisor's poll may have watched an earlier socket with the same descriptor number.
  pollfd state{.fd = peer_.get(), .events = POLLOUT};
  if (::poll(&state, 1, 0) <= 0) return;
  int error = 0;
  socklen_t size = sizeof error;
  checked(::getsockopt(peer_.get(), SOL_SOCKET, SO_ERROR, &error, &size), "getsockopt");
  if (error != 0) return fail("cannot connect", error);
  is_connecting_ = false;
  channel_.send(FrameType::started, id_);
}

void ConnectionStream::watch(PollSet& poll) const {
  if (is_connecting_) return poll.watch(peer_.get(), POLLOUT);
  if (!peer_) return poll.watch(listener_, POLLIN);
  if (credit_ > 0) poll.watch(peer_.get(), POLLIN);
  if (!undelivered_.empty()) poll.watch(peer_.get(), POLLOUT);
}

void ConnectionStream::proceed(const PollSet& poll) {
  if (is_connecting_) return finish_connecting();
  if (!peer_) {
    if (!poll.is_ready(listener_)) return;
    peer_.reset(::accept4(listener_, nullptr, nullptr, kFlags));
    if (!peer_ && errno != EAGAIN && errno != ECONNABORTED) checked(-1, "accept");
    if (peer_) channel_.send(FrameType::started, id_);
    return;
  }
  deliver();
  if (is_hanging_up_ && undelivered_.empty()) return finish();
  if (credit_ == 0 || !poll.is_ready(peer_.get())) return;
  const ssize_t size = channel_.send_from(peer_.get(), credit_, FrameType::data, id_);
  if (size > 0) credit_ -= size;
  if (size == 0) finish();
  if (size < 0 && errno != EAGAIN) checked(-1, "read");
}

void ConnectionStream::deliver() {
  if (!undelivered_.empty()) {
    ssize_t size = ::write(peer_.get(), undelivered_.data(), undelivered_.size());
    if (size < 0 && errno == EAGAIN) return;
    // A server may answer and close before it has read all. The rest is dropped, so that its answer still gets out.
    if (size < 0) size = std::ssize(undelivered_);
    undelivered_.erase(0, size);
    if (const std::uint32_t credit = window_.consume(size)) channel_.send_number(FrameType::credit, id_, credit);
  }
  if (undelivered_.empty() && std::exchange(is_end_due_, false)) ::shutdown(peer_.get(), SHUT_WR);
}

}  // namespace sandfleet
