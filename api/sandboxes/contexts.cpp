#include "api/fields.hpp"
#include "api/run_reply.hpp"
#include "api/sandboxes/routes.hpp"
#include "core/json_text.hpp"
#include "core/verbatim_json.hpp"
#include "leases/context.hpp"
#include "leases/long_lease.hpp"
#include "scheduler/output_capture.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostResultBytes = 32 * kMiB;
constexpr std::size_t kMostResults = 1000;

// Streams a cell's output, or else gathers it within the template's limit.
class CellReply final : public CellListener {
 public:
  CellReply(Call& call, bool as_events)
      : call_(call), as_events_(as_events), capture_(call.sandbox->spec().limits.output_bytes, true) {}

  void on_begin(int count) override {
    count_ = count;
    if (as_events_) begin_events(call_);
  }

  Task<> on_output(Output output) override {
    if (as_events_) {
      call_.exchange.stream(kEventStream, output_event(output.stream, std::move(output.bytes), true));
    } else {
      output_.at(static_cast<std::size_t>(output.stream)) += capture_.add(output.stream, output.bytes);
    }
    return call_.exchange.await_room();
  }

  Task<> on_result(CellResult result) override {
    std::string formats = to_text(nlohmann::json(std::move(result.formats)));
    for (const auto& [name, value] : result.verbatim_formats) append_member(formats, name, value);
    std::string shown = to_text({{"main", result.is_main}});
    append_member(shown, "formats", formats);
    result_bytes_ += result.bytes;
    if (as_events_) {
      call_.exchange.stream(kEventStream, server_sent_event("display", shown));
    } else if (result_bytes_ <= kMostResultBytes && result_count_ < kMostResults) {
      results_.append(result_count_++ == 0 ? "" : ",").append(shown);
    } else {
      is_truncated_ = true;
    }
    return call_.exchange.await_room();
  }

  HttpResponse finish(const Context& context, const CellEnd& end, DenialMark before) {
    Json reply{{"status", name_of(end.status)}, {"context", context.id()}, {"count", count_}};
    const auto endings = capture_.finish();
    for (std::size_t stream = 0; stream < output_.size(); ++stream) {
      reply[kStreamNames.at(stream)] = output_.at(stream) + endings.at(stream).tail;
      is_truncated_ = is_truncated_ || endings.at(stream).dropped > 0;
    }
    reply["error"] = nullptr;
    if (end.error)
      reply["error"] = {{"name", end.error->name}, {"value", end.error->value}, {"traceback", end.error->traceback}};
    reply["context_lost"] = end.has_lost_context;
    reply["truncated"] = is_truncated_ || end.is_truncated;
    add_new_denials(call_, before, reply);
    std::string body = to_text(reply);
    append_member(body, "results", "[" + results_ + "]");
    if (!as_events_) return {.body = std::move(body)};
    return {.content_type = kEventStream, .body = server_sent_event("result", body)};
  }

 private:
  Call& call_;
  bool as_events_;
  int count_ = 0;
  OutputCapture capture_;
  std::array<std::string, 2> output_;
  std::string results_;  // JSON objects, with commas between them.
  std::size_t result_count_ = 0;
  std::size_t result_bytes_ = 0;
  bool is_truncated_ = false;
};

Json context_json(const Context& context) {
  return {{"id", context.id()}, {"language", name_of(context.language())}, {"cwd", context.folder()}};
}

Task<HttpResponse> execute(Call& call) {
  Fields fields = Fields::parse(call.exchange.take_body());
  CodeCell cell{fields.required("code"), fields.environment("env"), checked_timeout(call, fields.seconds("timeout_s"))};
  CellReply reply(call, wants_events(call.exchange, fields.flag("stream").value_or(false)));
  fields.refuse_the_rest();
  const std::shared_ptr<Context> context = call.sandbox->context(call.segments[1]);
  const DenialMark before = call.sandbox->denial_mark();
  const CellEnd end = co_await context->execute(std::move(cell), reply, call.exchange.cancellation());
  co_return reply.finish(*context, end, before);
}

Task<HttpResponse> create_context(Call& call) {
  Fields fields = Fields::parse(call.exchange.take_body());
  const Language language = language_named(fields.text("language").value_or("python"));
  const std::string folder = fields.text("cwd").value_or("");
  fields.refuse_the_rest();
  const std::shared_ptr<Context> context = co_await call.sandbox->add_context(language, folder);
  co_return json_reply(context_json(*context), 201);
}

Task<HttpResponse> list_contexts(Call& call) {
  Json contexts = Json::array();
  for (const auto& context : call.sandbox->contexts()) contexts.push_back(context_json(*context));
  co_return json_reply({{"contexts", contexts}});
}

Task<HttpResponse> interrupt(Call& call) {
  call.sandbox->context(call.segments[1])->interrupt();
  co_return no_content();
}

Task<HttpResponse> restart(Call& call) {
  call.sandbox->context(call.segments[1])->restart();
  co_return no_content();
}

Task<HttpResponse> remove_context(Call& call) {
  call.sandbox->remove_context(call.segments[1]);
  co_return no_content();
}

}  // namespace

std::vector<Route> context_routes() {
  return {{"POST", "/v1/sandboxes/*/contexts/*/execute", inside<execute>},
          {"POST", "/v1/sandboxes/*/contexts", inside<create_context>},
          {"GET", "/v1/sandboxes/*/contexts", inside<list_contexts>},
          {"DELETE", "/v1/sandboxes/*/contexts/*", inside<remove_context>},
          {"POST", "/v1/sandboxes/*/contexts/*/interrupt", inside<interrupt>},
          {"POST", "/v1/sandboxes/*/contexts/*/restart", inside<restart>}};
}

}  // namespace sandfleet
