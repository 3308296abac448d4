#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/stream_names.hpp"
#include "api/common/transfer.hpp"
#include "api/e2b/services.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "core/verbatim_json.hpp"
#include "services/sandboxes/context.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet::e2b {
namespace {

using PlainJson = nlohmann::json;

constexpr std::string_view kLines = "application/x-ndjson";

// One line of JSON. It is in ASCII, as some SDKs corrupt a character that is split between two reads.
std::string line_of(const PlainJson& message, const std::map<std::string, std::string>& verbatim_members = {}) {
  std::string line = message.dump(-1, ' ', true, PlainJson::error_handler_t::replace);
  for (const auto& [name, value] : verbatim_members) append_member(line, name, value);
  return line + "\n";
}

// Streams a cell's output and results as the lines of JSON that E2B's SDKs read.
class CellLines final : public CellListener {
 public:
  CellLines(Call& call, Language language) : call_(call), language_(language) {}

  [[nodiscard]] const std::string& tenant() const override { return call_.exchange.tenant(); }

  void on_begin(int count) override {
    call_.exchange.stream(kLines, line_of({{"type", "number_of_executions"}, {"execution_count", count}}));
  }

  Task<> make_room(std::size_t message_bytes) override { return await_reply_memory(call_, message_bytes); }

  Task<> on_output(Output output) override {
    const std::size_t weight = text_weight(output.bytes);
    std::function<std::string()> write = [&output, now = call_.api.clock.wall_time()] {
      return line_of({{"type", kStreamNames.at(static_cast<std::size_t>(output.stream))},
                      {"text", std::move(output.bytes)},
                      {"timestamp", timestamp(now)}});
    };
    co_await render_part(call_.exchange, kLines, weight, std::move(write));
  }

  Task<> on_result(CellResult result) override {
    const std::size_t weight = result.bytes;
    std::function<std::string()> write = [&] { return result_line(std::move(result)); };
    co_await render_part(call_.exchange, kLines, weight, std::move(write));
  }

 private:
  [[nodiscard]] std::string result_line(CellResult result) const {
    PlainJson line(std::move(result.formats));
    line["type"] = "result";
    line["is_main_result"] = result.is_main;
    const bool shows_quotes = language_ == Language::python || language_ == Language::java;
    if (auto* text = line["text"].get_ptr<std::string*>(); text != nullptr && shows_quotes) {
      const bool is_quoted =
          text->size() >= 2 && text->front() == text->back() && (text->front() == '\'' || text->front() == '"');
      if (is_quoted) *text = text->substr(1, text->size() - 2);
    }
    return line_of(line, result.verbatim_formats);
  }

  Call& call_;
  Language language_;
};

Task<HttpResponse> execute(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  require(!fields.has("language") || !fields.has("context_id"), "language", "cannot go with context_id");
  CodeCell cell{fields.required("code"), fields.environment("env_vars")};
  const std::string usual(name_of(language_named(fields.text("language").value_or("python"))));
  const std::shared_ptr<Context> context = call.sandbox->contexts().find(fields.text("context_id").value_or(usual));
  fields.refuse_the_rest_if_set();

  // Once the headers have gone, a refusal for want of memory could only be sent as the cell's own error.
  const CallReservation reservation = co_await call.sandbox->reserve_for_call(call.exchange.cancellation());
  // The SDKs start a cell's time limit when the headers arrive, so the headers go out before the cell waits its turn.
  call.exchange.ping_with(line_of({{"type", "keepalive"}}), std::chrono::seconds(5));
  call.exchange.stream(kLines, {});
  CellLines lines(call, context->language());
  CellEnd end;
  try {
    end = co_await context->execute(std::move(cell), lines, call.exchange.cancellation());
  } catch (const Refused& refused) {
    if (refused.code() == RefusalCode::sandbox_lost || refused.code() == RefusalCode::queue_timeout) throw;
    end.error = {std::string(name_of(refused.code())), refused.what()};
  }
  HttpResponse last{.content_type = kLines};
  if (const std::optional<CellError>& error = end.error) {
    std::function<std::string()> write = [&error] {
      return line_of(
          {{"type", "error"}, {"name", error->name}, {"value", error->value}, {"traceback", error->traceback}});
    };
    const std::size_t weight = error->name.size() + text_weight(error->value) + text_weight(error->traceback);
    co_await render_part(call.exchange, kLines, weight, std::move(write));
  }
  last.body += line_of({{"type", "end_of_execution"}});
  co_return last;
}

nlohmann::ordered_json context_json(const Context& context) {
  return {{"id", context.id()}, {"language", name_of(context.language())}, {"cwd", context.folder()}};
}

Task<HttpResponse> create_context(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const Language language = language_named(fields.text("language").value_or("python"));
  const std::string folder = fields.text("cwd").value_or("");
  fields.refuse_the_rest_if_set();
  const std::shared_ptr<Context> context = co_await call.sandbox->contexts().add(language, folder);
  co_return HttpResponse{.body = to_text(context_json(*context))};
}

Task<HttpResponse> list_contexts(Call& call) {
  auto contexts = nlohmann::ordered_json::array();
  for (const auto& context : call.sandbox->contexts().all()) contexts.push_back(context_json(*context));
  co_return HttpResponse{.body = to_text(contexts)};
}

Task<HttpResponse> restart(Call& call) {
  call.sandbox->contexts().find(call.segments[0])->restart();
  co_return HttpResponse{.body = "null"};
}

Task<HttpResponse> remove_context(Call& call) {
  co_await call.sandbox->contexts().remove(call.segments[0]);
  co_return HttpResponse{.body = "null"};
}

Task<HttpResponse> interpreter_health(Call& /*call*/) { co_return HttpResponse{.body = R"("OK")"}; }

}  // namespace

std::vector<Route> interpreter_routes() {
  return {{"POST", "/execute", execute},
          {"POST", "/contexts", create_context},
          {"GET", "/contexts", list_contexts},
          {"POST", "/contexts/*/restart", restart},
          {"DELETE", "/contexts/*", remove_context},
          {"GET", "/health", interpreter_health}};
}

}  // namespace sandfleet::e2b
