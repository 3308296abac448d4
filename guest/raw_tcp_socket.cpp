#include "guest/raw_tcp_socket.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

namespace sandfleet {
namespace {

union SocketAddress {
  sockaddr_in6 ipv6;  // The largest comes first, so that an empty initializer clears them all.
  sockaddr_in ipv4;
  sockaddr any;
};

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(sizeof(in6_pktinfo))> bytes{};
};

template <typename Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

Endpoint endpoint_by(decltype(&::getsockname) ask, int socket) {
  SocketAddress address{};
  socklen_t size = sizeof address;
  if (ask(socket, &address.any, &size) < 0) return {};
  if (address.any.sa_family == AF_INET) return {bytes_of(address.ipv4.sin_addr), ntohs(address.ipv4.sin_port)};
  return {bytes_of(address.ipv6.sin6_addr), ntohs(address.ipv6.sin6_port)};
}

// `source` is the control message that names the packet's source address.
template <typename Address, typename Source>
void send_packet(int raw_socket, std::string payload, Address to, int level, int type, const Source& source) {
  iovec part{payload.data(), payload.size()};
  ControlBuffer control;
  const msghdr message{.msg_name = &to,
                       .msg_namelen = sizeof to,
                       .msg_iov = &part,
                       .msg_iovlen = 1,
                       .msg_control = &control,
                       .msg_controllen = CMSG_SPACE(sizeof source)};
  const cmsghdr header{.cmsg_len = CMSG_LEN(sizeof source), .cmsg_level = level, .cmsg_type = type};
  std::memcpy(control.bytes.data(), &header, sizeof header);
  std::memcpy(control.bytes.data() + CMSG_LEN(0), &source, sizeof source);
  ::sendmsg(raw_socket, &message, 0);
}

}  // namespace

std::optional<TcpSegment> receive_syn(int raw_socket) {
  std::array<char, 120> headers{};  // Those of IPv4 and TCP have at most 60 bytes each.
  iovec part{headers.data(), headers.size()};
  SocketAddress from{};
  ControlBuffer control;
  msghdr message{.msg_name = &from,
                 .msg_namelen = sizeof from,
                 .msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = &control,
                 .msg_controllen = sizeof control};
  const ssize_t size = ::recvmsg(raw_socket, &message, 0);
  if (size < 0) return std::nullopt;
  const std::string_view packet(headers.data(), size);
  if (from.any.sa_family == AF_INET) return parse_ipv4_syn(packet);
  // An IPv6 packet comes without its header. Its destination is in the one control message.
  in6_pktinfo to{};
  std::memcpy(&to, control.bytes.data() + CMSG_LEN(0), sizeof to);
  return parse_syn(bytes_of(from.ipv6.sin6_addr), bytes_of(to.ipi6_addr), packet);
}

void send_segment(int raw_socket, const TcpSegment& segment) {
  if (segment.to.is_ipv4()) {
    sockaddr_in to{.sin_family = AF_INET};
    in_pktinfo from{};
    std::memcpy(&to.sin_addr, segment.to.address.data(), sizeof(in_addr));
    std::memcpy(&from.ipi_spec_dst, segment.from.address.data(), sizeof(in_addr));
    send_packet(raw_socket, segment.header, to, SOL_IP, IP_PKTINFO, from);
  } else {
    sockaddr_in6 to{.sin6_family = AF_INET6};
    in6_pktinfo from{};
    std::memcpy(&to.sin6_addr, segment.to.address.data(), sizeof(in6_addr));
    std::memcpy(&from.ipi6_addr, segment.from.address.data(), sizeof(in6_addr));
    send_packet(raw_socket, segment.header, to, SOL_IPV6, IPV6_PKTINFO, from);
  }
}

Endpoint own_endpoint(int socket) { return endpoint_by(::getsockname, socket); }
Endpoint peer_endpoint(int socket) { return endpoint_by(::getpeername, socket); }

}  // namespace sandfleet
