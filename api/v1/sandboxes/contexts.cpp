#include <fmt/format.h>
#include <fmt/ranges.h>

#include "api/common/event_stream.hpp"
#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/stream_names.hpp"
#include "api/common/transfer.hpp"
#include "api/v1/run_reply.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "async/offload.hpp"
#include "core/json_text.hpp"
#include "core/verbatim_json.hpp"
#include "services/runs/output_capture.hpp"
#include "services/sandboxes/context.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostResultBytes = 32 * kMiB;
constexpr std::size_t kMostResults = 1000;
constexpr std::size_t kCopiedBytesPerWeight = 8;  // Copying is that much quicker than writing JSON.

std::string result_text(CellResult result) {
  std::string formats = to_text(nlohmann::json(std::move(result.formats)));
  for (const auto& [name, value] : result.verbatim_formats) append_member(formats, name, value);
  std::string shown = to_text({{"main", result.is_main}});
  append_member(shown, "formats", formats);
  return shown;
}

// Streams a cell's output, or else gathers it within the template's limit.
class CellReply final : public CellListener {
 public:
  CellReply(Call& call, bool as_events)
      : call_(call), as_events_(as_events), capture_(call.sandbox->spec().limits.output_bytes, true) {}

  [[nodiscard]] const std::string& tenant() const override { return call_.exchange.tenant(); }

  void on_begin(int count) override {
    count_ = count;
    if (as_events_) begin_events(call_);
  }

  Task<> make_room(std::size_t message_bytes) override {
    return await_reply_memory(call_, output_bytes_ + result_bytes_ + message_bytes);
  }

  Task<> on_output(Output output) override {
    if (as_events_) co_return co_await send_output(call_.exchange, std::move(output), /*is_text=*/true);
    const auto limit = static_cast<std::size_t>(call_.sandbox->spec().limits.output_bytes);
    output_bytes_ = std::min(limit, output_bytes_ + output.bytes.size());
    weight_ += text_weight(output.bytes);
    co_await make_room(0);
    std::function<void()> keep = [&] {
      output_.at(static_cast<std::size_t>(output.stream)) += capture_.add(output.stream, output.bytes);
    };
    co_await offload(call_.exchange.tenant(), output.bytes.size() / kCopiedBytesPerWeight, std::move(keep));
  }

  Task<> on_result(CellResult result) override {
    const std::size_t weight = result.bytes;
    const bool is_kept = result_bytes_ + result.bytes <= kMostResultBytes && results_.size() < kMostResults;
    std::function<std::string()> write = [&] {
      std::string shown = result_text(std::move(result));
      return as_events_ ? server_sent_event("display", shown) : std::move(shown);
    };
    if (as_events_) co_return co_await render_part(call_.exchange, kEventStream, weight, std::move(write));

    std::string text = co_await render(call_.exchange, weight, std::move(write));
    is_missing_results_ = is_missing_results_ || !is_kept;
    if (is_missing_results_) co_return;
    result_bytes_ += result.bytes;
    results_.push_back(std::move(text));
    co_await make_room(0);
  }

  // `reply` has the fields that come from the sandbox and the context.
  Task<HttpResponse> finish(Json reply, CellEnd end) {
    HttpResponse response;
    if (call_.exchange.is_streaming()) response.content_type = kEventStream;
    std::size_t weight = weight_ + result_bytes_;
    if (end.error) weight += end.error->name.size() + text_weight(end.error->value) + text_weight(end.error->traceback);
    std::function<std::string()> write = [&] {
      std::string text = reply_text(std::move(reply), std::move(end));
      return response.content_type == kEventStream ? server_sent_event("result", text) : std::move(text);
    };
    response.body = co_await render(call_.exchange, weight, std::move(write));
    co_return response;
  }

 private:
  std::string reply_text(Json reply, CellEnd end) {
    reply.get_ref<Json::object_t&>().reserve(16);  // Growing would copy the output.
    reply["count"] = count_;
    bool is_truncated = is_missing_results_ || end.is_truncated;
    const auto endings = std::exchange(capture_, {0, false}).finish();
    for (std::size_t stream = 0; stream < output_.size(); ++stream) {
      reply[kStreamNames.at(stream)] = std::move(output_.at(stream)) + endings.at(stream).tail;
      is_truncated = is_truncated || endings.at(stream).dropped > 0;
    }
    reply["error"] = nullptr;
    if (end.error)
      reply["error"] = {{"name", end.error->name}, {"value", end.error->value}, {"traceback", end.error->traceback}};
    reply["context_lost"] = end.has_lost_context;
    reply["truncated"] = is_truncated;
    std::string text = to_text(reply);
    append_member(text, "results", fmt::format("[{}]", fmt::join(std::exchange(results_, {}), ",")));
    return text;
  }

  Call& call_;
  bool as_events_;
  int count_ = 0;
  OutputCapture capture_;
  std::array<std::string, 2> output_;
  std::size_t output_bytes_ = 0;
  std::size_t weight_ = 0;  // The weight, for `offload`, of writing the output.
  std::vector<std::string> results_;
  std::size_t result_bytes_ = 0;
  bool is_missing_results_ = false;
};

Json context_json(const Context& context) {
  return {{"id", context.id()}, {"language", name_of(context.language())}, {"cwd", context.folder()}};
}

Task<HttpResponse> execute(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  CodeCell cell{fields.required("code"), fields.environment("env"), checked_timeout(call, fields.seconds("timeout_s"))};
  CellReply reply(call, wants_events(call.exchange, fields.flag("stream").value_or(false)));
  fields.refuse_the_rest();
  const std::shared_ptr<Context> context = call.sandbox->contexts().find(call.segments[1]);
  const DenialMark before = call.sandbox->denial_mark();
  CellEnd end = co_await context->execute(std::move(cell), reply, call.exchange.cancellation());
  Json result{{"status", name_of(end.status)}, {"context", context->id()}};
  add_new_denials(call, before, result);
  co_return co_await reply.finish(std::move(result), std::move(end));
}

Task<HttpResponse> create_context(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const Language language = language_named(fields.text("language").value_or("python"));
  const std::string folder = fields.text("cwd").value_or("");
  fields.refuse_the_rest();
  const std::shared_ptr<Context> context = co_await call.sandbox->contexts().add(language, folder);
  co_return json_reply(context_json(*context), 201);
}

Task<HttpResponse> list_contexts(Call& call) {
  Json contexts = Json::array();
  for (const auto& context : call.sandbox->contexts().all()) contexts.push_back(context_json(*context));
  co_return json_reply({{"contexts", contexts}});
}

Task<HttpResponse> interrupt(Call& call) {
  call.sandbox->contexts().find(call.segments[1])->interrupt();
  co_return no_content();
}

Task<HttpResponse> restart(Call& call) {
  call.sandbox->contexts().find(call.segments[1])->restart();
  co_return no_content();
}

Task<HttpResponse> remove_context(Call& call) {
  co_await call.sandbox->contexts().remove(call.segments[1]);
  co_return no_content();
}

}  // namespace

std::vector<Route> context_routes() {
  return {{"POST", "/v1/sandboxes/*/contexts/*/execute", in_sandbox<execute>},
          {"POST", "/v1/sandboxes/*/contexts", in_sandbox<create_context>},
          {"GET", "/v1/sandboxes/*/contexts", in_sandbox<list_contexts>},
          {"DELETE", "/v1/sandboxes/*/contexts/*", in_sandbox<remove_context>},
          {"POST", "/v1/sandboxes/*/contexts/*/interrupt", in_sandbox<interrupt>},
          {"POST", "/v1/sandboxes/*/contexts/*/restart", in_sandbox<restart>}};
}

}  // namespace sandfleet
