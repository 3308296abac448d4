#pragma once

#include "api/http/message.hpp"
#include "api/http/request_reader.hpp"

namespace sandfleet {

// The client's side of a relay. The connection leaves its socket and its reader to the relay meanwhile.
struct RelayClient {
  ClientSocket& socket;
  RequestReader& reader;
  std::stop_token cancellation;
  bool may_keep_alive = false;
  std::function<void()> on_traffic;
  std::function<void()> on_request_read;  // The relay reads no more from the socket, unless `on_websocket` follows.
  std::function<void()> on_endless_reply;
  std::function<void()> on_websocket;
};

enum class RelayEnd : std::uint8_t {
  reusable,    // The connection can serve another request.
  last_reply,  // The reply is whole, and the connection must close.
  cut_short,
};

// As HttpExchange::relay.
[[nodiscard]] Task<RelayEnd> relay_request(const RelayClient& client, ByteStream& server, RelayOrder order);

}  // namespace sandfleet
