#include "core/egress_rules.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <stdexcept>

namespace sandfleet {
namespace {

constexpr int kAddressBits = 128;
constexpr int kIpv4At = 96;

struct Block {
  IpAddress first{};
  int bits = 0;

  [[nodiscard]] bool contains(const IpAddress& address) const {
    for (int bit = 0; bit < bits; ++bit) {
      if (((first.at(bit / 8) ^ address.at(bit / 8)) & (0x80 >> (bit % 8))) != 0) return false;
    }
    return true;
  }
};

std::optional<int> parse_number(std::string_view text, int least, int most) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < least || number > most) return std::nullopt;
  return number;
}

std::optional<Block> parse_block(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::optional<IpAddress> address = parse_address(std::string(text.substr(0, slash)));
  if (!address) return std::nullopt;
  if (slash == std::string_view::npos) return Block{*address, kAddressBits};
  const int offset = text.find(':') == std::string_view::npos ? kIpv4At : 0;
  const std::optional<int> bits = parse_number(text.substr(slash + 1), 0, kAddressBits - offset);
  return bits ? std::optional(Block{*address, offset + *bits}) : std::nullopt;
}

Block block(std::string_view text) { return parse_block(text).value_or(Block()); }

// Returns the non-public block that contains `address`, if there is one. The list is IANA's special-purpose blocks and
// Azure's host address.
std::optional<Block> special_block_of(IpAddress address) {
  static const auto blocks = [] {
    std::vector<Block> all;
    for (const char* text :
         {"0.0.0.0/8",       "10.0.0.0/8",     "100.64.0.0/10", "127.0.0.0/8",    "168.63.129.16/32", "169.254.0.0/16",
          "172.16.0.0/12",   "192.0.0.0/24",   "192.0.2.0/24",  "192.88.99.0/24", "192.168.0.0/16",   "198.18.0.0/15",
          "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",   "2001::/23",      "2001:db8::/32",    "2002::/16",
          "3fff::/20",       "fc00::/7",       "fe80::/10"}) {
      all.push_back(block(text));
    }
    return all;
  }();
  static const Block ipv4 = block("0.0.0.0/0");
  static const Block translated = block("64:ff9b::/96");
  static const Block global = block("2000::/3");
  if (translated.contains(address)) std::copy_n(ipv4.first.begin(), kIpv4At / 8, address.begin());
  const auto found = std::ranges::find_if(blocks, [&](const Block& each) { return each.contains(address); });
  if (found != blocks.end()) return *found;
  if (ipv4.contains(address) || global.contains(address)) return std::nullopt;
  return Block{address, kAddressBits};
}

std::vector<int> parse_ports(std::optional<std::string_view> text) {
  if (!text) return {80, 443};
  if (*text == "*") return {};
  if (const std::optional<int> port = parse_number(*text, 1, 65'535)) return {*port};
  throw std::invalid_argument("its port must be from 1 to 65535, or *");
}

}  // namespace

std::optional<IpAddress> parse_address(const std::string& text) {
  IpAddress address{};
  const std::string as_ipv6 = text.find(':') == std::string::npos ? "::ffff:" + text : text;
  const bool is_dotted_or_ipv6 = text.find_first_of(".:") != std::string::npos;
  if (!is_dotted_or_ipv6 || ::inet_pton(AF_INET6, as_ipv6.c_str(), address.data()) != 1) return std::nullopt;
  return address;
}

bool is_public(const IpAddress& address) { return !special_block_of(address); }

std::optional<std::string> normal_host(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.ends_with('.')) host.remove_suffix(1);
  std::string normal(host);
  for (char& letter : normal) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  if (normal.empty() || normal.size() > 253 || normal.starts_with('.') || normal.ends_with('.')) return std::nullopt;
  if (normal.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-:") != std::string::npos) return std::nullopt;
  if (normal.find(':') != std::string::npos && !parse_address(normal)) return std::nullopt;
  return normal;
}

bool EgressRules::Rule::has_port(int port) const { return ports.empty() || std::ranges::count(ports, port) > 0; }

bool EgressRules::Rule::has_name(const std::string& host) const {
  return name.starts_with('.') ? host.ends_with(name) : host == name;
}

EgressRules::EgressRules(const std::vector<std::string>& entries, UsualPorts usual) {
  for (const std::string& entry : entries) {
    try {
      add(entry, usual);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument('"' + entry + "\": " + error.what());
    }
  }
}

void EgressRules::add(std::string_view entry, UsualPorts usual) {
  if (entry == kPublicInternet) {
    allows_public_ = true;
    return;
  }
  if (entry.find("://") != std::string_view::npos) throw std::invalid_argument("give a host and a port, not a URL");
  if (entry == "none" || entry == "*") throw std::invalid_argument(R"(write network = "none" or network = "public")");
  std::optional<std::string_view> port;
  const std::size_t colon = entry.rfind(':');
  if (colon != std::string_view::npos && (entry.find(':') == colon || entry.substr(0, colon).ends_with(']'))) {
    port = entry.substr(colon + 1);
    entry = entry.substr(0, colon);
  }
  const std::vector<int> ports = parse_ports(usual == UsualPorts::all ? port.value_or("*") : port);
  if (entry.starts_with('[') && entry.ends_with(']')) entry = entry.substr(1, entry.size() - 2);
  if (const std::optional<Block> addresses = parse_block(entry)) {
    rules_.push_back({{}, addresses->first, addresses->bits, ports});
    return;
  }
  const bool is_suffix = entry.starts_with("*.");
  const std::optional<std::string> name = normal_host(entry.substr(is_suffix ? 2 : 0));
  if (!name) throw std::invalid_argument("must be such as pypi.org, *.github.com:22, 10.0.0.0/8:* or [::1]:8080");
  rules_.push_back({.name = is_suffix ? '.' + *name : *name, .ports = ports});
  if (*name != "localhost") return;
  for (const char* loopback : {"127.0.0.1", "::1"}) rules_.push_back({{}, block(loopback).first, kAddressBits, ports});
}

// Whether a rule lists `address` explicitly. A wide block such as 0.0.0.0/0 does not count for the non-public blocks
// inside it.
bool EgressRules::names(const IpAddress& address, std::optional<int> port) const {
  const int least_bits = special_block_of(address).value_or(Block()).bits;
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.name.empty() && rule.prefix_bits >= least_bits && (!port || rule.has_port(*port)) &&
           Block{rule.first, rule.prefix_bits}.contains(address);
  });
}

bool EgressRules::lists(const std::string& host, const IpAddress& address, int port) const {
  return (allows_public_ && is_public(address)) || std::ranges::any_of(rules_, [&](const Rule& rule) {
           return rule.has_port(port) &&
                  (rule.name.empty() ? Block{rule.first, rule.prefix_bits}.contains(address) : rule.has_name(host));
         });
}

bool EgressRules::lists_on_every_port(const std::string& name) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) { return rule.ports.empty() && rule.has_name(name); });
}

bool EgressRules::lists_name(const std::string& name, int port) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) { return rule.has_port(port) && rule.has_name(name); });
}

bool EgressRules::has_names() const {
  return std::ranges::any_of(rules_, [](const Rule& rule) { return !rule.name.empty(); });
}

bool EgressRules::covers(const std::string& entry) const {
  const EgressRules asked({entry}, UsualPorts::all);
  if (asked.allows_public_) return allows_public_;
  const Rule& wanted = asked.rules_.front();
  const std::optional<Block> special = wanted.name.empty() ? special_block_of(wanted.first) : std::nullopt;
  const bool is_special = wanted.name == "localhost" || (special && wanted.prefix_bits >= special->bits);
  if (allows_public_ && !is_special) return true;
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    if (!wanted.ports.empty() && !rule.has_port(wanted.ports.front())) return false;
    if (!wanted.name.empty()) return rule.has_name(wanted.name);
    return rule.name.empty() && rule.prefix_bits <= wanted.prefix_bits &&
           rule.prefix_bits >= (is_special ? special.value_or(Block()).bits : 0) &&
           Block{rule.first, rule.prefix_bits}.contains(wanted.first);
  });
}

bool EgressRules::allows_host(const std::string& host, int port) const {
  if (allows_public_) return true;
  if (const std::optional<IpAddress> address = parse_address(host)) return names(*address, port);
  return lists_name(host, port);
}

bool EgressRules::allows_name(const std::string& name) const {
  return allows_public_ || std::ranges::any_of(rules_, [&](const Rule& rule) { return rule.has_name(name); });
}

bool EgressRules::allows_address(const IpAddress& address, int port, bool is_hosts_own) const {
  return (is_public(address) && !is_hosts_own) || names(address, port);
}

std::string EgressRules::own_loopback() const {
  std::string own = std::ranges::count(rules_, "localhost", &Rule::name) == 0 ? "localhost" : "";
  for (const char* loopback : {"127.0.0.1", "::1"}) {
    if (!names(block(loopback).first, std::nullopt)) own.append(own.empty() ? "" : ",").append(loopback);
  }
  return own;
}

std::vector<int> EgressRules::host_ports() const {
  std::set<int> ports;
  for (const Rule& rule : rules_) {
    const auto lies_in = [&](const Block& loopback) {
      return rule.prefix_bits >= loopback.bits && loopback.contains(rule.first);
    };
    if (!lies_in(block("127.0.0.0/8")) && !lies_in(block("::1"))) continue;
    if (rule.ports.empty()) return {0};
    ports.insert(rule.ports.begin(), rule.ports.end());
  }
  return {ports.begin(), ports.end()};
}

}  // namespace sandfleet
