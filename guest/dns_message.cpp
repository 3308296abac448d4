#include "guest/dns_message.hpp"

namespace sandfleet {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kDnsHeaderBytes = 12;
constexpr std::size_t kMostLabelBytes = 63;  // A larger length would be a pointer, which a lone question never needs.
constexpr std::size_t kMostNameBytes = 253;
constexpr std::string_view kIpv4OnTheInternet = "\0\1\0\1"sv;  // Type A and class IN.

// The flags in the header's third and fourth bytes.
constexpr int kIsReply = 0x80;
constexpr int kOperation = 0x78;
constexpr int kWantsRecursion = 0x01;
constexpr int kHasRecursion = 0x80;

}  // namespace

std::optional<DnsQuery> parse_dns_query(std::string_view message) {
  if (message.size() < kDnsHeaderBytes || (message[2] & (kIsReply | kOperation)) != 0) return std::nullopt;
  if (message.substr(4, 2) != "\0\1"sv) return std::nullopt;  // The number of questions.
  DnsQuery query;
  std::string_view rest = message.substr(kDnsHeaderBytes);
  while (!rest.empty() && rest.front() != 0) {
    const std::size_t size = static_cast<unsigned char>(rest.front());
    if (size > kMostLabelBytes || size >= rest.size()) return std::nullopt;
    const std::string_view label = rest.substr(1, size);
    if (label.find('.') != std::string_view::npos) return std::nullopt;
    query.name.append(query.name.empty() ? "" : ".").append(label);
    rest.remove_prefix(1 + size);
  }
  const std::size_t ending_bytes = 1 + kIpv4OnTheInternet.size();
  if (rest.size() < ending_bytes || query.name.size() > kMostNameBytes) return std::nullopt;
  query.asks_for_ipv4 = rest.substr(1).starts_with(kIpv4OnTheInternet);
  query.message = message.substr(0, message.size() - rest.size() + ending_bytes);
  return query;
}

std::string dns_reply(const DnsQuery& query, DnsCode code, std::optional<std::uint32_t> address) {
  std::string reply = query.message;
  reply[2] = static_cast<char>(kIsReply | (reply[2] & kWantsRecursion));
  reply[3] = static_cast<char>(kHasRecursion | static_cast<int>(code));
  reply.replace(6, 6, 6, '\0');  // The numbers of answers, and of two other kinds of record.
  if (!address) return reply;
  reply[7] = 1;
  reply.append("\xc0\x0c"sv);  // A pointer to the question's name.
  reply.append(kIpv4OnTheInternet);
  reply.append("\0\0\0\x3c"sv);  // The answer may be kept for 60 seconds.
  reply.append("\0\4"sv);
  for (int shift = 24; shift >= 0; shift -= 8) reply.push_back(static_cast<char>(*address >> shift));
  return reply;
}

}  // namespace sandfleet
