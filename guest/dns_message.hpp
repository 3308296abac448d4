// The little of DNS (RFC 1035) that a sandbox's name server needs: one question, and at most one IPv4 address.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

enum class DnsCode : std::uint8_t { no_error = 0, server_failure = 2, no_such_name = 3 };

struct DnsQuery {
  std::string name;  // With dots between its labels, and none at the end.
  bool asks_for_ipv4 = false;
  std::string message;  // The header and the question, which a reply repeats.
};

// Returns nothing unless `message` is a standard query with one question. Ignores all that follows the question.
[[nodiscard]] std::optional<DnsQuery> parse_dns_query(std::string_view message);

// `address` is in host order. Without one, the reply has no answer.
[[nodiscard]] std::string dns_reply(const DnsQuery& query, DnsCode code, std::optional<std::uint32_t> address = {});

}  // namespace sandfleet
