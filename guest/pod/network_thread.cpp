#include "guest/pod/network_thread.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <span>

#include "guest/pod/signal_free_thread.hpp"
#include "guest/pod/tunnel.hpp"
#include "os/descriptor_passing.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// The state and the event loop of the network thread, on whose stack it lives.
class NetworkLoop {
 public:
  NetworkLoop(UniqueFd control, PodConnection first_daemon)
      : control_(std::move(control)), address_(own_address(first_daemon.socket.get())) {
    open_tunnel(std::move(first_daemon));
  }

  // Returns when the daemon ends the sandbox, or the supervisor has returned and its output has been sent.
  void run() {
    PollSet poll;
    while (control_ || tunnel_) {
      poll.clear();
      poll.watch(control_.get(), POLLIN);
      if (tunnel_) tunnel_->watch(poll);
      if (listener_) listener_->watch(poll);
      poll.wait();

      if (tunnel_ && !tunnel_->proceed(poll)) tunnel_.reset();
      if (tunnel_ && tunnel_->has_daemon_ended_sandbox()) return;
      if (poll.is_ready(control_.get())) {
        answer_supervisor();
      } else if (auto daemon = listener_ ? listener_->proceed(poll) : std::nullopt) {
        open_tunnel(std::move(*daemon));
      }
    }
  }

 private:
  void tell_supervisor(int error, std::span<const int> descriptors) const {
    checked(send_with_descriptors(control_.get(), std::as_bytes(std::span(&error, 1)), descriptors, 0), "sendmsg");
  }

  void open_tunnel(PodConnection daemon) {
    SocketPair plain = make_socket_pair(SOCK_STREAM);
    tunnel_.emplace(std::move(daemon), std::move(plain.ours));
    tell_supervisor(0, std::array{plain.theirs.get()});
  }

  void answer_supervisor() {
    std::array<char, 256> secret{};
    const ssize_t size = ::recv(control_.get(), secret.data(), secret.size(), 0);
    if (size <= 0) {
      control_.reset();
      listener_.reset();
      return;
    }
    int error = 0;
    try {
      listener_ = listen_for_later_daemons(std::string(secret.data(), size), address_);
    } catch (const std::system_error& failure) {
      error = failure.code().value();
    }
    tell_supervisor(error, {});
  }

  UniqueFd control_;
  in6_addr address_;
  std::optional<Tunnel> tunnel_;
  std::optional<PodListener> listener_;
};

// The descriptors are still in the table that the thread shares with the supervisor.
void run_network_thread(int control, int supervisors_control, int network, std::string key) try {
  checked(::close_range(supervisors_control, supervisors_control, CLOSE_RANGE_UNSHARE), "close_range");
  NetworkLoop(UniqueFd(control), {UniqueFd(network), std::move(key)}).run();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  ::_exit(1);
}

}  // namespace

NetworkThread::NetworkThread(PodConnection first_daemon) {
  SocketPair control = make_socket_pair(SOCK_SEQPACKET);
  control_ = std::move(control.ours);
  thread_ = start_signal_free_thread(
      [&] { run_network_thread(control.theirs.get(), control_.get(), first_daemon.socket.get(), first_daemon.key); });
  // The first channel shows that the thread has its own copies of the descriptors that close at the end of this call.
  PollSet poll;
  watch(poll);
  poll.wait();
}

NetworkThread::~NetworkThread() {
  spare_.reset();
  control_.reset();
  thread_.join();
}

std::optional<ChannelEnds> NetworkThread::take() {
  spare_.reset();
  int error = 0;
  PassedDescriptors passed;
  if (receive_with_descriptors(control_.get(), std::as_writable_bytes(std::span(&error, 1)), passed, 0) <= 0)
    throw std::runtime_error("the daemon has ended the sandbox");
  if (!passed[0]) return std::nullopt;
  return ChannelEnds{std::move(passed[0])};
}

void NetworkThread::open(const std::string& secret) {
  int error = EPIPE;
  checked(::send(control_.get(), secret.data(), secret.size(), MSG_NOSIGNAL), "send");
  checked(TEMP_FAILURE_RETRY(::recv(control_.get(), &error, sizeof error, 0)), "recv");
  if (error != 0) throw std::system_error(error, std::generic_category(), "listening for later daemons");
}

void NetworkThread::watch(PollSet& poll) const { poll.watch(control_.get(), POLLIN); }

std::optional<ChannelEnds> NetworkThread::proceed(const PollSet& poll) {
  if (!spare_) spare_.reset(::fcntl(control_.get(), F_DUPFD_CLOEXEC, 0));
  return poll.is_ready(control_.get()) ? take() : std::nullopt;
}

}  // namespace sandfleet
