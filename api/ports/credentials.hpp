#pragma once

#include "api/ports/links.hpp"

namespace sandfleet::ports {

// On what grounds a request may reach a sandbox's server.
struct Access {
  std::shared_ptr<LongLivedSandbox> sandbox;
  std::string key_id;        // Empty on a public port.
  std::optional<Pass> pass;  // Set if it came by a link or its cookie.
  bool is_from_link = false;
};

// `link` is the pass in the request's query, if it had one. Throws Refused.
[[nodiscard]] Access find_access(const ApiState& api, const HttpExchange& exchange, const Address& address,
                                 std::string_view link);

// Removes each of our keys, tokens and cookies, whether the request was let in by it or not.
void remove_credentials(const ApiState& api, HttpHeaders& headers);

}  // namespace sandfleet::ports
