// A sandbox has only a loopback interface. If its template has a network, every address is made to lead to that
// interface, where the supervisor answers lookups and catches connections (direct_network.hpp). None of this restricts
// anything: the only way out is still the channel, and the daemon applies the rules at its end.
#include "guest/spawn_network.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "guest/netlink_request.hpp"
#include "guest/network_layout.hpp"
#include "guest/spawn_nftables.hpp"
#include "guest/spawn_step.hpp"

namespace sandfleet {
namespace {

constexpr std::uint32_t kLoopbackIndex = 1;

void raise_loopback() {
  const UniqueFd socket(must(::socket(AF_INET, SOCK_DGRAM, 0), "opening a socket"));
  ifreq interface{};
  std::string_view("lo").copy(interface.ifr_name, IFNAMSIZ - 1);
  interface.ifr_flags = IFF_UP;
  must(::ioctl(socket.get(), SIOCSIFFLAGS, &interface), "raising the loopback interface");
}

bool open_socket_at(int fd, int family, int type, int protocol) {
  const UniqueFd socket(::socket(family, type | SOCK_NONBLOCK, protocol));
  return socket && ::dup2(socket.get(), fd) >= 0;
}

template <typename Value>
bool set_option(int fd, int level, int name, const Value& value) {
  return ::setsockopt(fd, level, name, &value, sizeof value) == 0;
}

// A transparent socket may use any address as its own.
bool make_transparent(int fd, int family) {
  return family == AF_INET ? set_option(fd, SOL_IP, IP_TRANSPARENT, 1) : set_option(fd, SOL_IPV6, IPV6_TRANSPARENT, 1);
}

bool bind_to_name_servers_port(int fd, int family) {
  const std::uint16_t port = htons(layout::kNameServerPort);
  const sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = port, .sin_addr = {::inet_addr(layout::kNameServer)}};
  const sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = in6addr_loopback};
  // A caught connection occupies its server's port. It inherits this option, so programs can still listen there.
  if (!set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1)) return false;
  return family == AF_INET ? ::bind(fd, reinterpret_cast<const sockaddr*>(&ipv4), sizeof ipv4) == 0
                           : ::bind(fd, reinterpret_cast<const sockaddr*>(&ipv6), sizeof ipv6) == 0;
}

bool open_name_server() {
  return open_socket_at(layout::kNameServerFd, AF_INET, SOCK_DGRAM, 0) &&
         make_transparent(layout::kNameServerFd, AF_INET) && bind_to_name_servers_port(layout::kNameServerFd, AF_INET);
}

bool open_listener(int fd, int family) {
  return open_socket_at(fd, family, SOCK_STREAM, 0) && make_transparent(fd, family) &&
         bind_to_name_servers_port(fd, family) && ::listen(fd, SOMAXCONN) == 0;
}

// The socket receives only the packets that the rules in spawn_nftables.cpp hide from TCP.
bool open_raw_socket(int fd, int family) {
  std::array<sock_filter, 4> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OTHERHOST, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, 0xffff),
      BPF_STMT(BPF_RET | BPF_K, 0),
  }};
  const sock_fprog filter{steps.size(), steps.data()};
  return open_socket_at(fd, family, SOCK_RAW, IPPROTO_TCP) && make_transparent(fd, family) &&
         set_option(fd, SOL_SOCKET, SO_ATTACH_FILTER, filter) &&
         set_option(fd, SOL_SOCKET, SO_MARK, layout::kSupervisorMark) &&
         (family == AF_INET || set_option(fd, SOL_IPV6, IPV6_RECVPKTINFO, 1));
}

// Programs take a machine with no address but 127.0.0.1 to have no IPv4.
int add_own_address() {
  NetlinkRequest request;
  request.begin_message(RTM_NEWADDR, NLM_F_CREATE,
                        ifaddrmsg{.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = kLoopbackIndex});
  request.add_big_endian(IFA_LOCAL, layout::kOwnAddress);
  return request.send(NETLINK_ROUTE);
}

int route_everything_to_loopback(std::uint8_t family) {
  NetlinkRequest request;
  request.begin_message(RTM_NEWROUTE, NLM_F_CREATE,
                        rtmsg{.rtm_family = family,
                              .rtm_table = RT_TABLE_LOCAL,
                              .rtm_protocol = RTPROT_BOOT,
                              .rtm_scope = RT_SCOPE_HOST,
                              .rtm_type = RTN_LOCAL});
  request.add(RTA_OIF, kLoopbackIndex);
  if (family == AF_INET) request.add_big_endian(RTA_PREFSRC, layout::kOwnAddress);
  return request.send(NETLINK_ROUTE);
}

// The sandbox starts all the same, with only the proxy. The supervisor passes the cause on to the daemon's log.
void do_without(std::string_view failed_step) {
  SpawnReport report{.error = errno};
  failed_step.copy(report.step.data(), report.step.size() - 1);
  ::close_range(layout::kNameServerFd, layout::kIpv6ListenerFd, 0);
  const UniqueFd file(must(::memfd_create("network", 0), "memfd_create"));
  must(::write(file.get(), &report, sizeof report), "noting a failure of the network");
  must(::dup2(file.get(), layout::kNetworkFailureFd), "noting a failure of the network");
}

// Returns false if the kernel does not take the rules.
bool catch_connections(bool has_ipv6) {
  if (load_catching_rules(has_ipv6) < 0) return false;
  must(add_own_address(), "adding the sandbox's address");
  must(route_everything_to_loopback(AF_INET), "adding the sandbox's route");
  // This fails if IPv6 is switched off. Programs then find IPv6 unreachable, as on the host.
  if (has_ipv6) route_everything_to_loopback(AF_INET6);
  return true;
}

}  // namespace

void set_up_network(const SpawnRequest& request) {
  raise_loopback();
  if (request.has_network == 0) return;
  const bool has_ipv4 = open_name_server() && open_raw_socket(layout::kIpv4RawFd, AF_INET) &&
                        open_listener(layout::kIpv4ListenerFd, AF_INET);
  if (!has_ipv4) return do_without("opening the supervisor's sockets");
  const bool has_ipv6 =
      open_raw_socket(layout::kIpv6RawFd, AF_INET6) && open_listener(layout::kIpv6ListenerFd, AF_INET6);
  if (!has_ipv6) ::close_range(layout::kIpv6RawFd, layout::kIpv6ListenerFd, 0);
  if (!catch_connections(has_ipv6)) do_without("loading nftables rules");
}

void make_restored_sockets_transparent(int supervisor) {
  for (int number = layout::kNameServerFd; number <= layout::kIpv6ListenerFd; ++number) {
    const UniqueFd socket(static_cast<int>(::syscall(SYS_pidfd_getfd, supervisor, number, 0)));
    int family = 0;
    socklen_t size = sizeof family;
    if (::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size) == 0) make_transparent(socket.get(), family);
  }
}

void set_up_restored_network(bool has_network) {
  raise_loopback();
  if (has_network) catch_connections(/*has_ipv6=*/open_listener(layout::kIpv6ListenerFd, AF_INET6));
}

}  // namespace sandfleet
