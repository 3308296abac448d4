// The Connect protocol with its JSON codec, which envd's services speak.
#pragma once

#include "api/common/fields.hpp"
#include "api/http/message.hpp"

namespace sandfleet::e2b {

// Reads the request's one message, framed or not as the content type says. Throws Refused, also if the request names a
// user that sandboxes do not have.
[[nodiscard]] Task<Fields> read_message(HttpExchange& exchange);

// Reads a client's stream of messages as they arrive, for a route that takes an upload. The methods throw Refused.
class MessageReader {
 public:
  explicit MessageReader(HttpExchange& exchange);

  // Returns nothing at the end of the stream.
  [[nodiscard]] Task<std::optional<Fields>> next();

 private:
  HttpExchange& exchange_;
  std::string received_;
  std::size_t taken_ = 0;  // How much of `received_` has been given out.
};

[[nodiscard]] HttpResponse unary_reply(const nlohmann::ordered_json& message = nlohmann::ordered_json::object());

// Sends `first`, and later `keepalive` whenever the stream has been silent for the request's ping interval.
void begin_stream(HttpExchange& exchange, const nlohmann::ordered_json& first, const nlohmann::ordered_json& keepalive);

// A message as a part of a stream.
[[nodiscard]] std::string framed(const nlohmann::ordered_json& message);
inline constexpr std::string_view kStreamType = "application/connect+json";

void send_message(HttpExchange& exchange, const nlohmann::ordered_json& message);
[[nodiscard]] HttpResponse end_stream(std::string_view error_code = {}, std::string_view message = {});

[[nodiscard]] HttpResponse rpc_error(const HttpExchange& exchange, const Refusal& refusal);

// The user that the request is to be done as. Empty if it names none.
[[nodiscard]] std::string user_of_rpc(const HttpExchange& exchange);

}  // namespace sandfleet::e2b
