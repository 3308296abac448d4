#include "guest/tcp_segment.hpp"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <cstring>

namespace sandfleet {
namespace {

constexpr std::size_t kWordBytes = 4;  // The unit in which IP and TCP give the lengths of their headers.

// `bytes` must be long enough.
template <typename Header>
Header header_in(std::string_view bytes) {
  Header header{};
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

// RFC 9293, section 3.1. Addresses and headers have even lengths.
TcpSegment with_checksum(TcpSegment segment) {
  char* const field = segment.header.data() + offsetof(tcphdr, th_sum);
  std::memset(field, 0, sizeof(std::uint16_t));
  const std::string bytes = segment.from.address + segment.to.address + segment.header;
  std::size_t sum = IPPROTO_TCP + segment.header.size();
  for (std::size_t at = 0; at < bytes.size(); at += 2) sum += ntohs(header_in<std::uint16_t>(bytes.substr(at, 2)));
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  const std::uint16_t checksum = htons(static_cast<std::uint16_t>(~sum));
  std::memcpy(field, &checksum, sizeof checksum);
  return segment;
}

}  // namespace

std::optional<TcpSegment> parse_syn(std::string_view from, std::string_view to, std::string_view bytes) {
  if (bytes.size() < sizeof(tcphdr)) return std::nullopt;
  const auto header = header_in<tcphdr>(bytes);
  const std::size_t size = header.th_off * kWordBytes;
  if (size < sizeof header || size > bytes.size()) return std::nullopt;
  if ((header.th_flags & (TH_SYN | TH_ACK | TH_RST)) != TH_SYN) return std::nullopt;
  return with_checksum({{std::string(from), ntohs(header.th_sport)},
                        {std::string(to), ntohs(header.th_dport)},
                        std::string(bytes.substr(0, size))});
}

std::optional<TcpSegment> parse_ipv4_syn(std::string_view packet) {
  if (packet.size() < sizeof(iphdr)) return std::nullopt;
  const std::size_t size = header_in<iphdr>(packet).ihl * kWordBytes;
  if (size < sizeof(iphdr) || size > packet.size()) return std::nullopt;
  return parse_syn(packet.substr(offsetof(iphdr, saddr), sizeof(in_addr)),
                   packet.substr(offsetof(iphdr, daddr), sizeof(in_addr)), packet.substr(size));
}

bool is_same_syn(const TcpSegment& one, const TcpSegment& other) {
  return one.from == other.from && one.to == other.to &&
         header_in<tcphdr>(one.header).th_seq == header_in<tcphdr>(other.header).th_seq;
}

TcpSegment reset_for(const TcpSegment& syn) {
  tcphdr reset{};
  reset.th_sport = htons(syn.to.port);
  reset.th_dport = htons(syn.from.port);
  reset.th_ack = htonl(ntohl(header_in<tcphdr>(syn.header).th_seq) + 1);
  reset.th_off = sizeof reset / kWordBytes;
  reset.th_flags = TH_RST | TH_ACK;
  return with_checksum({syn.to, syn.from, std::string(reinterpret_cast<const char*>(&reset), sizeof reset)});
}

}  // namespace sandfleet
