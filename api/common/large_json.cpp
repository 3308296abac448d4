#include "api/common/large_json.hpp"

#include <algorithm>

#include "async/offload.hpp"
#include "core/json_text.hpp"

namespace sandfleet {

std::size_t text_weight(std::string_view text) {
  if (text.size() > kHeaviestInlineJob) return text.size();
  // A byte that is written as an escape takes about ten times as long as a letter.
  const auto may_be_escaped = [](char byte) { return static_cast<signed char>(byte) < ' '; };
  return text.size() + (10 * static_cast<std::size_t>(std::ranges::count_if(text, may_be_escaped)));
}

std::size_t json_weight(const nlohmann::ordered_json& value) {
  constexpr std::size_t kValueWeight = 32;
  if (value.is_string()) return kValueWeight + text_weight(value.get_ref<const std::string&>());
  std::size_t weight = kValueWeight;
  if (!value.is_structured()) return weight;
  std::size_t weighed = 0;
  for (const nlohmann::ordered_json& inner : value) {
    // Weighing must not become the long job itself, so the rest of a heavy list is taken to be like its start.
    if (value.is_array() && weight > kHeaviestInlineJob) return weight / weighed * value.size();
    weight += json_weight(inner);
    ++weighed;
  }
  return weight;
}

Task<Fields> read_fields(HttpExchange& exchange) {
  std::string body = exchange.take_body();
  const std::size_t weight = body.size();
  Fields fields;
  std::function<void()> parse = [&] { fields = Fields::parse(std::exchange(body, {})); };
  co_await offload(exchange.tenant(), weight, std::move(parse));
  // The key may have been revoked while the request waited for a thread.
  throw_if_cancelled(exchange.cancellation());
  co_return fields;
}

Task<std::optional<std::string>> read_base64(HttpExchange& exchange, Fields& fields, std::string name) {
  std::optional<std::string> bytes;
  std::function<void()> decode = [&] { bytes = fields.base64(name); };
  co_await offload(exchange.tenant(), fields.text_size(name), std::move(decode));
  co_return bytes;
}

Task<std::string> render(HttpExchange& exchange, std::size_t weight, std::function<std::string()> write) {
  std::string text;
  std::function<void()> job = [&] { text = std::exchange(write, nullptr)(); };
  co_await offload(exchange.tenant(), weight, std::move(job));
  co_return text;
}

Task<HttpResponse> large_json_reply(HttpExchange& exchange, nlohmann::ordered_json body, int status) {
  const std::size_t weight = json_weight(body);
  std::function<std::string()> write = [value = std::move(body)] { return to_text(value); };
  HttpResponse response{.status = status};
  response.body = co_await render(exchange, weight, std::move(write));
  co_return response;
}

Task<> render_part(HttpExchange& exchange, std::string_view content_type, std::size_t weight,
                   std::function<std::string()> write) {
  std::string part = co_await render(exchange, weight, std::move(write));
  exchange.stream(content_type, std::move(part));
  co_await exchange.await_room();
}

}  // namespace sandfleet
