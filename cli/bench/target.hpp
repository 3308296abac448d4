// Where a load goes, and the bytes sent there.
#pragma once

#include <string>

#include "cli/bench/programs.hpp"

namespace sandfleet::bench {

struct Target {
  std::string host, port;
  std::string authority;  // The Host header.
  std::string prefix;     // The path that a reverse proxy puts before /v1.
  std::string key;
};

// Throws unless `url` is http://HOST[:PORT][/PREFIX].
[[nodiscard]] Target parse_target(const std::string& url, const std::string& key);

// The whole HTTP request, made ahead so that sending it is one write.
[[nodiscard]] std::string serialise_request(const Target& target, const Program& program);

}  // namespace sandfleet::bench
