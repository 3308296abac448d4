#include "guest/direct_stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace sandfleet {
namespace {

using SteadyClock = std::chrono::steady_clock;

// The kernel completes an admitted handshake by itself and at once, unless the program has closed its socket.
constexpr std::chrono::seconds kHandshakeTime{3};
constexpr int kProbeAfterSeconds = 30;

void set_option(int socket, int level, int name, int value) { ::setsockopt(socket, level, name, &value, sizeof value); }

int pending_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  checked(::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size), "getsockopt");
  return error;
}

}  // namespace

void DirectStream::receive(const Frame& frame) {
  PayloadReader payload(frame.payload);
  if (frame.type == FrameType::intercept) {
    std::vector<std::uint16_t> ports(payload.number());
    for (std::uint16_t& port : ports) port = static_cast<std::uint16_t>(payload.number());
    gate_.set_host_ports(std::move(ports));
  } else if (frame.type == FrameType::verdict && attempt_) {
    follow(static_cast<Verdict>(payload.number()));
  } else if (frame.type == FrameType::data) {
    window_.receive(frame.payload.size());
    undelivered_ += frame.payload;
  } else if (frame.type == FrameType::half_close) {
    has_server_ended_ = true;
  } else if (frame.type == FrameType::end) {
    is_reset_due_ = true;
  }
}

void DirectStream::follow(Verdict verdict) {
  if (verdict == Verdict::yes) {
    gate_.admit(*attempt_);
    give_up_at_ = SteadyClock::now() + kHandshakeTime;
  } else {
    gate_.refuse(attempt_->syn);
    finish();
  }
}

void DirectStream::watch(PollSet& poll) const {
  if (give_up_at_) poll.wake_within(std::max(*give_up_at_ - SteadyClock::now(), SteadyClock::duration::zero()));
  if (has_program_ended_) poll.watch(program(), 0);  // For an error.
  if (!has_program_ended_ && credit_ > 0) poll.watch(program(), POLLIN);
  if (!undelivered_.empty()) poll.watch(program(), POLLOUT);
}

void DirectStream::proceed(const PollSet& poll) {
  if (!attempt_) return take_attempt();
  if (program() < 0) {
    if (give_up_at_ && SteadyClock::now() >= *give_up_at_) fail("the program has given up", ECONNABORTED);
    return;
  }
  if (std::exchange(give_up_at_, std::nullopt)) set_option(program(), IPPROTO_TCP, TCP_NODELAY, 1);
  if (poll.is_ready(program())) forward();
  deliver();
  if (is_reset_due_ && undelivered_.empty()) return finish();
  if (!has_program_ended_ || !is_end_delivered_) return;
  set_reset_on_close(program(), false);
  finish();
}

void DirectStream::take_attempt() {
  attempt_ = gate_.take();
  if (!attempt_) return;
  channel_.send(FrameType::started, id_, PayloadWriter().text(attempt_->host).number(attempt_->syn.to.port).bytes());
}

// From the program to the daemon.
void DirectStream::forward() {
  if (has_program_ended_) {
    if (const int error = pending_error(program())) throw std::system_error(error, std::generic_category());
    return;
  }
  if (credit_ == 0) return;
  const ssize_t size = channel_.send_from(program(), credit_, FrameType::data, id_);
  if (size < 0 && errno == EAGAIN) return;
  credit_ -= checked(size, "read");
  if (size > 0) return;
  has_program_ended_ = true;
  channel_.send(FrameType::half_close, id_);
  // Only a probe tells a program that waits for a silent server from one that has closed its socket.
  set_option(program(), IPPROTO_TCP, TCP_KEEPIDLE, kProbeAfterSeconds);
  set_option(program(), IPPROTO_TCP, TCP_KEEPINTVL, kProbeAfterSeconds);
  set_option(program(), SOL_SOCKET, SO_KEEPALIVE, 1);
}

// From the daemon to the program.
void DirectStream::deliver() {
  if (!undelivered_.empty()) {
    const ssize_t size = ::write(program(), undelivered_.data(), undelivered_.size());
    if (size < 0 && errno == EAGAIN) return;
    undelivered_.erase(0, checked(size, "write"));
    if (const std::uint32_t credit = window_.consume(size)) channel_.send_number(FrameType::credit, id_, credit);
  }
  if (undelivered_.empty() && has_server_ended_ && !std::exchange(is_end_delivered_, true)) {
    ::shutdown(program(), SHUT_WR);
  }
}

}  // namespace sandfleet
