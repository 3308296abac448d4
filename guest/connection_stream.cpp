#include "guest/connection_stream.hpp"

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
  } else if (frame.type == FrameType::data) {
    window_.receive(frame.payload.size());
    undelivered_ += frame.payload;
  } else if (frame.type == FrameType::end) {
    is_end_due_ = true;
    is_hanging_up_ = !frame.payload.empty();
  }
}

void ConnectionStream::watch(PollSet& poll) const {
  if (!client_) return poll.watch(listener_, POLLIN);
  if (credit_ > 0) poll.watch(client_.get(), POLLIN);
  if (!undelivered_.empty()) poll.watch(client_.get(), POLLOUT);
}

void ConnectionStream::proceed(const PollSet& poll) {
  if (!client_) {
    if (!poll.is_ready(listener_)) return;
    client_.reset(::accept4(listener_, nullptr, nullptr, kFlags));
    if (!client_ && errno != EAGAIN && errno != ECONNABORTED) checked(-1, "accept");
    if (client_) link_.send(FrameType::started, id_);
    return;
  }
  deliver();
  if (is_hanging_up_ && undelivered_.empty()) return finish();
  if (credit_ == 0 || !poll.is_ready(client_.get())) return;
  const ssize_t size = link_.send_from(client_.get(), credit_, FrameType::data, id_);
  if (size > 0) credit_ -= size;
  if (size == 0 || (size < 0 && errno != EAGAIN)) finish();
}

void ConnectionStream::deliver() {
  if (!undelivered_.empty()) {
    const ssize_t size = ::write(client_.get(), undelivered_.data(), undelivered_.size());
    if (size < 0 && errno == EAGAIN) return;
    undelivered_.erase(0, checked(size, "write"));
    if (const std::uint32_t credit = window_.consume(size)) link_.send_number(FrameType::credit, id_, credit);
  }
  if (undelivered_.empty() && std::exchange(is_end_due_, false)) ::shutdown(client_.get(), SHUT_WR);
}

}  // namespace sandfleet
