#include "services/tools/direct.hpp"

#include <fmt/core.h>

#include "async/offload.hpp"
#include "core/json_text.hpp"
#include "services/tools/masking.hpp"
#include "services/tools/templating.hpp"

namespace sandfleet {
namespace {

AsyncCall request_for(const Tool& tool, const ExactJson& arguments, Secrets& secrets) {
  const ReadSecret read_secret = [&secrets](const std::string& name) { return secrets.read(name); };
  AsyncCall request{.method = tool.method,
                    .url = fill_url(tool.url, arguments, read_secret),
                    .most_reply_bytes = static_cast<std::size_t>(tool.most_result_bytes),
                    .cuts_long_reply = true,
                    .deadline = tool.timeout.value_or(std::chrono::seconds(30))};
  for (const auto& [name, value] : tool.headers) {
    const std::string& header = request.headers.emplace_back(name + ": " + fill_secrets(value, read_secret));
    if (header.find_first_of("\r\n") == std::string::npos) continue;
    throw Refused(RefusalCode::tool_unavailable, fmt::format("the tool's header {} has a line break in it", name));
  }
  if (tool.method == "POST")
    request.body = exact_text(tool.body.empty() ? arguments : fill_body(parse_exact_json(tool.body), arguments));
  return request;
}

}  // namespace

Task<ToolResult> call_directly(AsyncHttp& http, const Tool& tool, const ToolCall& call) {
  Secrets secrets;
  AsyncCall request;
  std::function<void()> fill = [&] { request = request_for(tool, call.exact_arguments(), secrets); };
  co_await offload(call.caller.tenant, call.size_bytes, std::move(fill));
  HttpReply reply;
  try {
    reply = co_await http.call(std::move(request), call.cancel);
  } catch (const TransportError& error) {
    if (call.cancel.stop_requested()) throw Refused(RefusalCode::cancelled, "the call was cancelled");
    throw Refused(RefusalCode::upstream_failed,
                  fmt::format("the service behind {} did not answer: {}", tool.name, error.what()));
  }
  const bool is_cut = std::ssize(reply.body) > tool.most_result_bytes;
  std::function<void()> mask = [&] {
    reply.body = secrets.masked(reply.body, is_cut ? Secrets::Cut::at_end : Secrets::Cut::nowhere);
  };
  if (!secrets.empty())
    co_await offload(call.caller.tenant, kMaskingWeightPerByte * reply.body.size(), std::move(mask));
  co_return ToolResult{.status = reply.status / 100 == 2 ? RunStatus::ok : RunStatus::error,
                       .output = {std::move(reply.body)},
                       .is_truncated = is_cut,
                       .http_status = static_cast<int>(reply.status)};
}

}  // namespace sandfleet
