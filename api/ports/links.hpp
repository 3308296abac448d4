// A *link* lets a browser in to one port of one sandbox, for a time. It is a URL with a *pass* in its query. On the
// first visit the pass moves to a cookie, so that the page never sees it.
#pragma once

#include "api/common/call.hpp"
#include "api/ports/address.hpp"

namespace sandfleet::ports {

inline constexpr std::string_view kPassName = "sandfleet_pass";  // Of the parameter, and of the cookie.

struct Pass {
  std::string key_id;  // The key that asked for the link. The pass ends with it.
  WallTime expires;
};

// Returns nothing unless `text` is a pass for that port that is still in force.
[[nodiscard]] std::optional<Pass> verify_pass(const ApiState& api, std::string_view text,
                                              const std::string& sandbox_secret, int port);

// Removes the pass from a path and query, and returns it.
[[nodiscard]] std::string take_pass(std::string& target);

// Sets the cookie, and sends the browser on to `address`.
[[nodiscard]] HttpResponse welcome(const ApiState& api, const Address& address, std::string_view text,
                                   const Pass& pass);

[[nodiscard]] std::vector<Route> link_routes();

}  // namespace sandfleet::ports
