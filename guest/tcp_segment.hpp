// The two kinds of TCP segment that a ConnectionGate handles itself: a SYN, and the reset that refuses it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

struct Endpoint {
  std::string address;  // The 4 bytes of an IPv4 address, or the 16 of an IPv6 address.
  std::uint16_t port = 0;

  [[nodiscard]] bool is_ipv4() const { return address.size() == 4; }
  bool operator==(const Endpoint&) const = default;
};

// A segment without data, and with a valid checksum.
struct TcpSegment {
  Endpoint from;
  Endpoint to;
  std::string header;
};

// Reads the segment in `bytes`, which went between these two addresses. Returns nothing unless it is a SYN. Drops any
// data in it, which its sender will repeat.
[[nodiscard]] std::optional<TcpSegment> parse_syn(std::string_view from, std::string_view to, std::string_view bytes);

// As `parse_syn`, for a segment with an IPv4 header before it.
[[nodiscard]] std::optional<TcpSegment> parse_ipv4_syn(std::string_view packet);

// Whether both are tries of one call of connect().
[[nodiscard]] bool is_same_syn(const TcpSegment& one, const TcpSegment& other);

// The answer on which connect() fails with ECONNREFUSED.
[[nodiscard]] TcpSegment reset_for(const TcpSegment& syn);

}  // namespace sandfleet
