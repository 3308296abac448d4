#include "guest/connection_gate.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "guest/raw_tcp_socket.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostWaiting = 1024;  // Further SYNs are dropped, and their senders try again.
constexpr int kMostPacketsAtOnce = 64;      // A flood of them must not keep the supervisor from its other work.

std::string text_of(const Endpoint& endpoint) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(endpoint.is_ipv4() ? AF_INET : AF_INET6, endpoint.address.data(), text.data(), text.size());
  return text.data();
}

std::uint32_t ipv4_of(const Endpoint& endpoint) {
  std::uint32_t address = 0;
  std::memcpy(&address, endpoint.address.data(), sizeof address);
  return ntohl(address);
}

UniqueFd copy_of(const UniqueFd& fd) { return UniqueFd(::fcntl(fd.get(), F_DUPFD_CLOEXEC, 0)); }

}  // namespace

void set_reset_on_close(int socket, bool resets) {
  const linger option{.l_onoff = resets ? 1 : 0, .l_linger = 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

ConnectionGate::ConnectionGate(Sockets ipv4, Sockets ipv6, StandIns& stand_ins)
    : ipv4_(std::move(ipv4)), ipv6_(std::move(ipv6)), stand_ins_(stand_ins) {}

void ConnectionGate::watch(PollSet& poll) const {
  for (const Sockets* sockets : {&ipv4_, &ipv6_}) {
    poll.watch(sockets->raw.get(), POLLIN);
    poll.watch(sockets->listener.get(), POLLIN);
  }
}

void ConnectionGate::advance(const PollSet& poll) {
  for (const Sockets* sockets : {&ipv4_, &ipv6_}) {
    for (int count = 0; count < kMostPacketsAtOnce && poll.is_ready(sockets->raw.get()); ++count) {
      std::optional<TcpSegment> syn = receive_syn(sockets->raw.get());
      if (!syn) break;
      hold(std::move(*syn));
    }
    for (bool has_more = poll.is_ready(sockets->listener.get()); has_more;) has_more = accept(sockets->listener.get());
  }
}

void ConnectionGate::hold(TcpSegment syn) {
  std::string host = text_of(syn.to);
  const bool is_loopback = host.starts_with("127.") || host == "::1";
  const auto is_its_port = [&](std::uint16_t port) { return port == 0 || port == syn.to.port; };
  if (is_loopback && std::ranges::none_of(host_ports_, is_its_port)) return refuse(syn);
  if (waiting_.size() >= kMostWaiting || is_known(syn)) return;
  if (syn.to.is_ipv4()) host = stand_ins_.name_at(ipv4_of(syn.to)).value_or(host);
  waiting_.push_back(std::make_shared<Attempt>(Attempt{.syn = std::move(syn), .host = std::move(host)}));
}

// A program's kernel repeats a SYN for as long as it has no answer.
bool ConnectionGate::is_known(const TcpSegment& syn) const {
  const auto is_same = [&](const std::shared_ptr<Attempt>& each) { return each && is_same_syn(each->syn, syn); };
  return std::ranges::any_of(waiting_, is_same) || std::ranges::any_of(taken_, is_same, &std::weak_ptr<Attempt>::lock);
}

std::shared_ptr<ConnectionGate::Attempt> ConnectionGate::take() {
  if (waiting_.empty()) return nullptr;
  std::shared_ptr<Attempt> attempt = std::move(waiting_.front());
  waiting_.pop_front();
  std::erase_if(taken_, [](const std::weak_ptr<Attempt>& each) { return each.expired(); });
  taken_.push_back(attempt);
  return attempt;
}

void ConnectionGate::admit(Attempt& attempt) {
  if (!spare_) spare_ = copy_of(ipv4_.listener);
  if (!spare_) return refuse(attempt.syn);
  attempt.is_admitted = true;
  send(attempt.syn);
}

void ConnectionGate::refuse(const TcpSegment& syn) { send(reset_for(syn)); }

void ConnectionGate::send(const TcpSegment& segment) {
  send_segment((segment.to.is_ipv4() ? ipv4_ : ipv6_).raw.get(), segment);
}

// Gives the listener's next connection to its attempt, or resets it if that is gone. Returns false if there was none.
bool ConnectionGate::accept(int listener) {
  UniqueFd connection(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection && errno == EMFILE) {
    spare_.reset();
    connection.reset(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    set_reset_on_close(connection.get(), true);
    connection.reset();
    spare_ = copy_of(ipv4_.listener);
  }
  if (!connection) return false;
  set_reset_on_close(connection.get(), true);
  const Endpoint from = peer_endpoint(connection.get());
  const Endpoint to = own_endpoint(connection.get());
  for (const std::weak_ptr<Attempt>& each : taken_) {
    const std::shared_ptr<Attempt> attempt = each.lock();
    if (!attempt || !attempt->is_admitted || attempt->connection) continue;
    if (attempt->syn.from != from || attempt->syn.to != to) continue;
    attempt->connection = std::move(connection);
    break;
  }
  return true;
}

}  // namespace sandfleet
