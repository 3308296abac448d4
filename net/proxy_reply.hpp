#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// Rewrites a server's reply to say `Connection: close`, as the proxy's request did. A server need not say so itself.
// The client would then send its next request into a connection that is about to close, or that leads to another host.
class ReplyRewriter {
 public:
  // Takes the server's next bytes, and returns those that the client can have by now.
  [[nodiscard]] std::string take(std::string_view bytes);

  // At the server's end: what is left of a head that was cut short.
  [[nodiscard]] std::string take_rest() { return std::move(held_); }

 private:
  std::string held_;
  bool is_past_head_ = false;
};

}  // namespace sandfleet
