// A *credential* is a set of headers that the daemon adds to a sandbox's HTTPS requests for one host, so that the code
// in the sandbox never holds the secret. docs/credentials.md describes it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

struct Credential {
  std::map<std::string, std::string> headers;
  std::map<std::string, std::string> basic_headers;  // Only in a config: USER:PASSWORD, still to be encoded.
  std::vector<std::string> masked;                   // The forms of its secrets that are hidden in replies.

  bool operator==(const Credential&) const = default;
};

using Credentials = std::map<std::string, Credential>;  // By `credential_key`.

struct Template;

// Where one sandbox's connections find their template's credentials, and report their use.
struct CredentialSource {
  std::function<const Template*()> current_template;  // As of the last reload. Null if it has been removed.
  std::function<void(const std::string& key)> on_use;
};

[[nodiscard]] inline std::string credential_key(const std::string& host, int port) {
  return host + ':' + std::to_string(port);
}

// Reads HOST or HOST:PORT, where the port is 443 unless given. Throws std::invalid_argument.
[[nodiscard]] std::pair<std::string, int> parse_credential_host(std::string_view text);

// Throws std::invalid_argument unless a credential may have that header.
void check_credential_header(std::string_view name, std::string_view value);

}  // namespace sandfleet
