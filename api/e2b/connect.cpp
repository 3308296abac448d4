#include "api/e2b/connect.hpp"

#include "api/common/query.hpp"
#include "api/common/transfer.hpp"
#include "async/offload.hpp"
#include "core/base64.hpp"
#include "core/bytes.hpp"
#include "core/connect_frame.hpp"
#include "core/json_text.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

constexpr char kEndFlag = 2;
constexpr std::size_t kLongestFrameBytes = kConnectHeaderBytes + (8 * kMiB);

bool is_stream(const HttpExchange& exchange) {
  return exchange.header("Content-Type").starts_with("application/connect+");
}

Fields fields_in_frame(std::string_view body) {
  const std::optional<ConnectFrame> frame = take_connect_frame(body);
  if (!frame || !body.empty()) throw InvalidField("the body", "must be one whole frame");
  require(frame->flags == 0, "the frame", "has flags, and compression is not supported");
  return Fields::parse(frame->message);
}

Task<Fields> parse_message(HttpExchange& exchange, std::string body, bool is_framed) {
  Fields fields;
  std::function<void()> parse = [&] { fields = is_framed ? fields_in_frame(body) : Fields::parse(body); };
  co_await offload(exchange.tenant(), body.size(), std::move(parse));
  // The key may have been revoked while the request waited for a thread.
  throw_if_cancelled(exchange.cancellation());
  co_return fields;
}

void check_rpc_headers(const HttpExchange& exchange) {
  if (exchange.header("Content-Type").find("proto") != std::string_view::npos) {
    throw InvalidField("Content-Type", "only the JSON codec is supported", RefusalCode::unsupported);
  }
}

std::pair<const char*, int> code_and_status_of(RefusalCode code) {
  switch (code) {
    case RefusalCode::unauthorized:
      return {"unauthenticated", 401};
    case RefusalCode::permission_denied:
      return {"permission_denied", 403};
    case RefusalCode::not_found:
      return {"not_found", 404};
    case RefusalCode::already_exists:
      return {"already_exists", 409};
    case RefusalCode::disk_full:
    case RefusalCode::limit_reached:
    case RefusalCode::body_too_large:
      return {"resource_exhausted", 429};
    case RefusalCode::unsupported:
      return {"unimplemented", 501};
    case RefusalCode::cancelled:
      return {"unavailable", 503};
    default:
      return {"invalid_argument", 400};
  }
}

}  // namespace

std::string user_of_rpc(const HttpExchange& exchange) {
  constexpr std::string_view kBasic = "Basic ";
  const std::string_view given = exchange.header("Authorization");
  if (!given.starts_with(kBasic)) return {};
  const std::optional<std::string> account = from_base64(std::string(given.substr(kBasic.size())));
  if (!account) throw InvalidField("Authorization", "is not base64");
  return account->substr(0, account->find(':'));
}

Task<Fields> read_message(HttpExchange& exchange) {
  check_rpc_headers(exchange);
  co_return co_await parse_message(exchange, exchange.take_body(), is_stream(exchange));
}

MessageReader::MessageReader(HttpExchange& exchange) : exchange_(exchange) {
  check_rpc_headers(exchange);
  require(is_stream(exchange), "Content-Type", "must be application/connect+json");
}

Task<std::optional<Fields>> MessageReader::next() {
  for (;;) {
    std::string_view rest = std::string_view(received_).substr(taken_);
    const std::string_view unread = rest;
    if (take_connect_frame(rest)) {
      std::string frame(unread.substr(0, unread.size() - rest.size()));
      taken_ += frame.size();
      co_return co_await parse_message(exchange_, std::move(frame), /*is_framed=*/true);
    }
    received_.erase(0, std::exchange(taken_, 0));
    if (received_.size() > kLongestFrameBytes)
      throw Refused(RefusalCode::body_too_large, "a message has at most 8 MiB");
    co_await require_reply_memory(exchange_, received_.capacity());
    const std::string part = co_await exchange_.read_body_part();
    if (part.empty() && received_.empty()) co_return std::nullopt;
    require(!part.empty(), "the body", "ends inside a frame");
    received_ += part;
  }
}

HttpResponse unary_reply(const Json& message) { return {.body = to_text(message)}; }

void begin_stream(HttpExchange& exchange, const Json& first, const Json& keepalive) {
  constexpr std::string_view kHeader = "Keepalive-Ping-Interval";
  const std::string_view asked = exchange.header(kHeader);
  exchange.ping_with(framed(keepalive),
                     std::chrono::seconds(asked.empty() ? 90 : parse_integer(kHeader, asked, 1, 86'400)));
  send_message(exchange, first);
}

std::string framed(const Json& message) { return connect_frame(to_text(message), 0); }

void send_message(HttpExchange& exchange, const Json& message) { exchange.stream(kStreamType, framed(message)); }

HttpResponse end_stream(std::string_view error_code, std::string_view message) {
  Json last = Json::object();
  if (!error_code.empty()) last["error"] = {{"code", error_code}, {"message", message}};
  return {.content_type = kStreamType, .body = connect_frame(to_text(last), kEndFlag)};
}

HttpResponse rpc_error(const HttpExchange& exchange, const Refusal& refusal) {
  const auto [code, status] = code_and_status_of(refusal.code);
  if (exchange.is_streaming() || (is_stream(exchange) && refusal.code != RefusalCode::unauthorized))
    return end_stream(code, refusal.detail);
  return {.status = status, .body = to_text({{"code", code}, {"message", refusal.detail}})};
}

}  // namespace sandfleet::e2b
