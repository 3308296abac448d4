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

// An IPv4 address is stored in its IPv6 form, ::ffff:a.b.c.d.
using IpAddress = std::array<std::uint8_t, 16>;

[[nodiscard]] std::optional<IpAddress> parse_address(const std::string& text);
[[nodiscard]] bool is_public(const IpAddress& address);

// Returns `host` in lower case, without a final dot or brackets, or nothing if it can be neither a name nor an address.
[[nodiscard]] std::optional<std::string> normal_host(std::string_view host);

// A template's parsed `network` list. Each connection is checked twice: the host before it is looked up,
// and then each address that the lookup returns.
class EgressRules {
 public:
  enum class UsualPorts : std::uint8_t { web, all };  // Those of an entry that names none.

  // Throws std::invalid_argument, which names the bad entry.
  explicit EgressRules(const std::vector<std::string>& entries, UsualPorts usual = UsualPorts::web);

  // Whether an entry has the host's name or its address, with no regard to which addresses are special.
  [[nodiscard]] bool lists(const std::string& host, const IpAddress& address, int port) const;
  [[nodiscard]] bool lists_on_every_port(const std::string& name) const;
  [[nodiscard]] bool lists_name(const std::string& name, int port) const;
  [[nodiscard]] bool has_names() const;

  // Whether these rules allow every host of `entry`, on its port if it names one. Throws as the constructor does.
  [[nodiscard]] bool covers(const std::string& entry) const;

  // The check before the DNS lookup, since even a lookup leaks data to the name's owner. `host` must come from
  // `normal_host`.
  [[nodiscard]] bool allows_host(const std::string& host, int port) const;

  // The check of a name that a program looks up, before the port is known.
  [[nodiscard]] bool allows_name(const std::string& name) const;

  // The check of each address of an allowed host. `is_hosts_own` marks an address of the daemon's own machine. Such an
  // address leads behind the firewall, so it is treated as private.
  [[nodiscard]] bool allows_address(const IpAddress& address, int port, bool is_hosts_own = false) const;

  // The value for NO_PROXY: the loopback names that still mean the sandbox itself, because no rule maps them to the
  // daemon's machine.
  [[nodiscard]] std::string own_loopback() const;

  // The ports on which some loopback address means the daemon's machine. 0 stands for every port.
  [[nodiscard]] std::vector<int> host_ports() const;

 private:
  struct Rule {
    std::string name;  // A host name or ".suffix". Empty if the rule is a block of addresses.
    IpAddress first{};
    int prefix_bits = 0;
    std::vector<int> ports;  // Empty allows any port.

    [[nodiscard]] bool has_port(int port) const;
    [[nodiscard]] bool has_name(const std::string& host) const;
  };

  void add(std::string_view entry, UsualPorts usual);
  [[nodiscard]] bool names(const IpAddress& address, std::optional<int> port) const;

  bool allows_public_ = false;
  std::vector<Rule> rules_;
};

}  // namespace sandfleet
