#include "services/tools/sandboxed.hpp"

#include "async/offload.hpp"
#include "core/base64.hpp"
#include "core/json_text.hpp"
#include "core/verbatim_json.hpp"
#include "services/tools/masking.hpp"
#include "services/tools/templating.hpp"
#include "services/tools/truncation.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

std::string text_argument(const Json& arguments, const char* name) {
  const auto found = arguments.find(name);
  if (found == arguments.end()) return {};
  if (!found->is_string())
    throw Refused(RefusalCode::invalid_arguments, std::string("arguments[") + name + "]: must be a string");
  return found->get<std::string>();
}

RunRequest request_for(const Tool& tool, const ToolCall& call, Secrets& secrets) {
  RunRequest request{.template_name = tool.template_name,
                     .timeout = tool.timeout,
                     .payer = {call.caller.tenant, tool.name, call.labels},
                     .size_bytes = call.size_bytes};
  if (tool.command.empty() && tool.program.empty()) {
    request.code = text_argument(*call.arguments, "code");
    request.input = text_argument(*call.arguments, "stdin");
  } else {
    const ExactJson arguments = call.exact_arguments();
    request.code = tool.program;
    request.input = exact_text(arguments);
    request.command = fill_command(tool.command, arguments);
  }
  for (const std::string& name : tool.secrets) request.env[name] = secrets.read(name);
  return request;
}

std::string masked(const Secrets& secrets, std::string_view output, Gap gap) {
  if (gap.bytes == 0) return secrets.masked(output);
  return joined_at_gap(secrets.masked(output.substr(0, gap.offset), Secrets::Cut::at_end),
                       secrets.masked(output.substr(gap.offset), Secrets::Cut::at_start));
}

// Turns the browser's JSON report into the result. A page may have compromised the browser, so the report is untrusted.
void unpack_page(ToolResult& result) {
  OrRefusal<Json> report = parse_json(std::exchange(result.output[0], {}), {.depth = 64, .values = 400'000});
  if (!report || !report->is_object() || !(*report)["content"].is_string() || !(*report)["evaluated"].is_string() ||
      !is_one_line_ascii_json((*report)["evaluated"].get_ref<const std::string&>())) {
    throw Refused(RefusalCode::invalid_result, "the browser's report is too deeply nested, too large or not valid");
  }
  result.output[0] = (*report)["content"];
  result.is_truncated = (*report)["truncated"] == true;
  const Json& png = (*report)["png_base64"];
  if (const auto bytes = png.is_string() ? from_base64(png) : std::nullopt)
    result.images.push_back({"image/png", to_base64(*bytes)});
  auto page = nlohmann::ordered_json::object();
  for (const char* name : {"url", "title", "http_status"}) {
    if ((*report)[name].is_primitive()) page[name] = (*report)[name];
  }
  result.page = to_text(page);
  append_member(result.page, "evaluated", (*report)["evaluated"].get_ref<const std::string&>());
}

}  // namespace

Task<ToolResult> call_in_sandbox(RunService& runs, const Tool& tool, const ToolCall& call, bool is_template_waived) {
  Secrets secrets;
  RunRequest request;
  std::function<void()> fill = [&] { request = request_for(tool, call, secrets); };
  co_await offload(call.caller.tenant, call.size_bytes, std::move(fill));
  request.is_template_waived = is_template_waived;
  request.mask = [secrets](std::string_view host) { return secrets.masked(host); };
  ToolResult result;
  OutputSink sink = [&result](OutputStream stream, const std::string& bytes) {
    result.output.at(static_cast<std::size_t>(stream)) += bytes;
  };
  RunResult run = or_throw(co_await runs.run(std::move(request), std::move(sink), call.cancel));
  result.status = run.status;
  result.exit_code = run.exit_code;
  result.denials = run.denials;

  std::function<void()> clean = [&] {
    for (std::size_t stream = 0; stream < result.output.size(); ++stream) {
      result.output.at(stream) = masked(secrets, result.output.at(stream), run.gaps.at(stream));
      result.is_truncated = result.is_truncated || run.gaps.at(stream).bytes > 0;
    }
    if (tool.gives_page && run.status == RunStatus::ok) unpack_page(result);
  };
  const std::size_t weight =
      (result.output[0].size() + result.output[1].size()) * (secrets.empty() ? 1 : kMaskingWeightPerByte);
  co_await offload(call.caller.tenant, weight, std::move(clean));
  result.run = std::move(run);
  co_return result;
}

}  // namespace sandfleet
