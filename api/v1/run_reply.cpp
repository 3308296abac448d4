#include "api/v1/run_reply.hpp"

#include <nlohmann/json.hpp>

#include "api/common/event_stream.hpp"
#include "api/common/large_json.hpp"
#include "api/common/stream_names.hpp"
#include "core/base64.hpp"
#include "core/json_text.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

std::string encode(std::string bytes, bool is_text) {
  if (is_text) return bytes;
  return to_base64(bytes);
}

double milliseconds(Duration time) { return std::chrono::duration<double, std::milli>(time).count(); }

Json file_json(const OutputFile& file) {
  if (!file.content) return {{"path", file.path}, {"error", file.content.error()}};
  return {{"path", file.path}, {"size", file.content->size()}, {"content_base64", to_base64(*file.content)}};
}

}  // namespace

std::string run_reply_json(const RunResult& result, std::array<std::string, 2> output, bool is_text) {
  const std::int64_t dropped = result.gaps[0].bytes + result.gaps[1].bytes;
  Json reply = Json::object();
  reply.get_ref<Json::object_t&>().reserve(16);  // Growing would copy the output.
  reply["id"] = result.id;
  reply["status"] = name_of(result.status);
  reply["exit_code"] = result.exit_code ? Json(*result.exit_code) : Json();
  for (std::size_t stream = 0; stream < output.size(); ++stream) {
    reply[kStreamNames[stream]] = encode(std::move(output[stream]), is_text);
  }
  reply["truncated"] = dropped > 0;
  reply["dropped_bytes"] = dropped;
  for (std::size_t stream = 0; stream < output.size(); ++stream) {
    const Gap& gap = result.gaps[stream];
    if (gap.bytes > 0) reply["gaps"][kStreamNames[stream]] = {{"offset", gap.offset}, {"bytes", gap.bytes}};
  }
  for (const OutputFile& file : result.files) reply["files"].push_back(file_json(file));
  if (!result.denials.empty()) reply["network_denied"] = denials_json(result.denials);
  reply["backend"] = result.backend;
  reply["placement"] = name_of(result.placement);
  reply["warm"] = result.warm;
  reply["wait_ms"] = milliseconds(result.wait);
  reply["run_ms"] = milliseconds(result.run);
  reply["cost_usd"] = result.cost_usd;
  return to_text(reply);
}

Json denials_json(std::span<const Denial> denials) {
  Json list = Json::array();
  for (const auto& [host, port, why] : denials) list.push_back({{"host", host}, {"port", port}, {"why", why}});
  return list;
}

std::string output_event(OutputStream stream, std::string bytes, bool is_text) {
  return server_sent_event(kStreamNames[static_cast<std::size_t>(stream)],
                           to_text({{"data", encode(std::move(bytes), is_text)}}));
}

Task<> send_output(HttpExchange& exchange, Output output, bool is_text) {
  const std::size_t weight = text_weight(output.bytes);
  std::function<std::string()> write = [&] { return output_event(output.stream, std::move(output.bytes), is_text); };
  co_await render_part(exchange, kEventStream, weight, std::move(write));
}

}  // namespace sandfleet
