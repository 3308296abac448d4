// Where a template's sandboxes may connect. docs/network.md gives the rules.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

inline constexpr std::string_view kPublicInternet = "public";

// IPv4 is in its IPv6 form, ::ffff:a.b.c.d.
using IpAddress = std::array<std::uint8_t, 16>;

[[nodiscard]] std::optional<IpAddress> parse_address(const std::string& text);
[[nodiscard]] bool is_public(const IpAddress& address);

// In lower case, without a final dot or brackets. Nothing if it can be neither a name nor an address.
[[nodiscard]] std::optional<std::string> normal_host(std::string_view host);

class EgressRules {
 public:
  // Throws std::invalid_argument, naming the entry.
  explicit EgressRules(const std::vector<std::string>& entries);

  // Asked first, as looking a name up already tells its owner something. `host` is in its normal form.
  [[nodiscard]] bool allows_host(const std::string& host, int port) const;

  // For each address that an allowed host turns out to have. The host's own lead behind its firewall.
  [[nodiscard]] bool allows_address(const IpAddress& address, int port, bool is_hosts_own = false) const;

  // The names of the sandbox's own loopback that the rules do not claim for the host's.
  [[nodiscard]] std::string own_loopback() const;

 private:
  struct Rule {
    std::string name;  // Or ".suffix". Empty for a block of addresses.
    IpAddress first{};
    int prefix_bits = 0;
    std::vector<int> ports;  // Empty for any.

    [[nodiscard]] bool has_port(int port) const;
  };

  void add(std::string_view entry);
  [[nodiscard]] bool names(const IpAddress& address, std::optional<int> port) const;

  bool allows_public_ = false;
  std::vector<Rule> rules_;
};

}  // namespace sandfleet
