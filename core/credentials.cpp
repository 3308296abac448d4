#include "core/credentials.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

#include "core/egress_rules.hpp"
#include "core/template.hpp"

namespace sandfleet {

std::pair<std::string, int> parse_credential_host(std::string_view text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  const std::optional<std::string> host = normal_host(text.substr(0, colon));
  const std::string_view digits = colon == text.size() ? "443" : text.substr(colon + 1);
  std::uint16_t port = 0;
  if (!host || std::from_chars(digits.begin(), digits.end(), port).ptr != digits.end() || port == 0)
    throw std::invalid_argument("must be one host, such as api.github.com or git.internal:8443");
  return {*host, port};
}

void check_credential_header(std::string_view name, std::string_view value) {
  constexpr std::size_t kMostValueBytes = 8192;
  constexpr auto kOwn = std::to_array<std::string_view>({"accept-encoding", "connection", "content-length", "expect",
                                                         "forwarded", "host", "if-range", "range", "te",
                                                         "transfer-encoding", "upgrade", "x-forwarded-host", "x-host"});
  if (!is_plain_name(name)) throw std::invalid_argument("is not a header's name");
  if (std::ranges::count(kOwn, normal_host(name).value_or("")) > 0)
    throw std::invalid_argument("is a header that the daemon sets itself");
  if (value.size() > kMostValueBytes ||
      std::ranges::any_of(value, [](char letter) { return letter < ' ' || letter > '~'; }))
    throw std::invalid_argument("must be one line of at most 8 KiB of printable ASCII");
}

}  // namespace sandfleet
