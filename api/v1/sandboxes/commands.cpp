#include <csignal>
#include <cstring>

#include "api/common/event_stream.hpp"
#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/common/stream_names.hpp"
#include "api/common/transfer.hpp"
#include "api/v1/run_reply.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "async/pacing.hpp"
#include "core/base64.hpp"
#include "core/json_text.hpp"
#include "services/runs/output_capture.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

struct OutputFormat {
  bool as_events = false;
  bool is_text = true;
};

bool is_text_encoding(const std::optional<std::string>& encoding) {
  require(!encoding || encoding == "text" || encoding == "base64", "output_encoding", R"(must be "text" or "base64")");
  return encoding != "base64";
}

TerminalSize size_in(Fields fields) {
  const TerminalSize size{fields.integer("columns", 1, 65'535).value_or(80),
                          fields.integer("rows", 1, 65'535).value_or(24)};
  fields.refuse_the_rest();
  return size;
}

Json command_json(const Command& command) {
  const std::optional<CommandEnd>& end = command.end();
  const bool has_code = end && end->exit && end->status != RunStatus::timeout;
  return {{"pid", command.pid()},
          {"argv", command.request().argv},
          {"cwd", command.request().folder},
          {"terminal", command.request().terminal.has_value()},
          {"status", end ? name_of(end->status) : "running"},
          {"exit_code", has_code ? Json(end->exit->code) : Json()}};
}

// Passes on a command's output as events, or else gathers it within the template's limit.
class CommandReply {
 public:
  // A stream has no limit, as it costs no memory.
  CommandReply(Call& call, OutputFormat format)
      : call_(call),
        format_(format),
        limit_(format.as_events ? SIZE_MAX / 4 : static_cast<std::size_t>(call.sandbox->spec().limits.output_bytes)),
        capture_(limit_, format.is_text) {}

  Task<> add(Output piece) {
    if (format_.as_events) {
      piece.bytes = capture_.add(piece.stream, piece.bytes);
      if (!piece.bytes.empty()) co_await send_output(call_.exchange, std::move(piece), format_.is_text);
      co_return;
    }
    gathered_bytes_ = std::min(limit_, gathered_bytes_ + piece.bytes.size());
    weight_ += text_weight(piece.bytes);
    // The command has started, so a refusal would leave it running unseen, and invite a retry that runs it twice.
    co_await await_reply_memory(call_, gathered_bytes_);
    output_.at(static_cast<std::size_t>(piece.stream)) += capture_.add(piece.stream, piece.bytes);
  }

  // `result` has every field but the output. `missed_bytes` is the output that was dropped before the first piece.
  Task<HttpResponse> finish(Json result, std::int64_t missed_bytes) {
    HttpResponse response;
    if (format_.as_events) response.content_type = kEventStream;
    const std::size_t weight = weight_ + json_weight(result);
    std::function<std::string()> write = [&] { return last_text(std::move(result), missed_bytes); };
    response.body = co_await render(call_.exchange, weight, std::move(write));
    co_return response;
  }

 private:
  std::string last_text(Json result, std::int64_t dropped) {
    std::string events;
    auto endings = std::exchange(capture_, {0, false}).finish();
    result.get_ref<Json::object_t&>().reserve(16);  // Growing would copy the output.
    for (std::size_t stream = 0; stream < output_.size(); ++stream) {
      dropped += endings.at(stream).dropped;
      std::string rest = std::move(output_.at(stream)) + endings.at(stream).tail;
      if (format_.as_events && !rest.empty())
        events += output_event(static_cast<OutputStream>(stream), std::exchange(rest, {}), format_.is_text);
      result[kStreamNames.at(stream)] = format_.is_text ? std::move(rest) : to_base64(rest);
    }
    result["truncated"] = dropped > 0;
    result["dropped_bytes"] = dropped;
    return format_.as_events ? events + server_sent_event("result", to_text(result)) : to_text(result);
  }

  Call& call_;
  OutputFormat format_;
  std::size_t limit_;
  OutputCapture capture_;
  std::array<std::string, 2> output_;
  std::size_t gathered_bytes_ = 0;
  std::size_t weight_ = 0;
};

Task<HttpResponse> follow(Call& call, std::shared_ptr<Command> command, OutputFormat format) {
  const DenialMark before = call.sandbox->denial_mark();
  Command::Reader reader(command, Command::Reader::From::what_is_kept);
  CommandReply reply(call, format);
  if (format.as_events) {
    begin_events(call);
    const Json started = command_json(*command);
    std::function<std::string()> write = [&started] { return server_sent_event("started", to_text(started)); };
    co_await render_part(call.exchange, kEventStream, json_weight(started), std::move(write));
  }
  for (;;) {
    std::optional<Output> piece = co_await reader.next(call.exchange.cancellation());
    if (!piece) break;
    co_await reply.add(std::move(*piece));
  }
  Json result = command_json(*command);
  add_new_denials(call, before, result);
  co_return co_await reply.finish(std::move(result), reader.missed_bytes());
}

Task<std::optional<std::string>> input_in(Call& call, Fields& fields, std::string name) {
  require(!fields.has(name) || !fields.has(name + "_base64"), name + "_base64", "cannot go with " + name);
  if (fields.has(name)) co_return fields.text(name);
  co_return co_await read_base64(call.exchange, fields, name + "_base64");
}

CommandRequest request_in(const Call& call, Fields& fields) {
  require(fields.has("command") != fields.has("argv"), "command", "give either this or argv");
  CommandRequest request{
      .argv = fields.list("argv"), .env = fields.environment("env"), .folder = fields.text("cwd").value_or("")};
  if (const auto script = fields.text("command")) request.argv = {call.sandbox->spec().shell, "-c", *script};
  request.user = fields.text("user").value_or("");
  if (fields.has("terminal")) request.terminal = size_in(fields.object("terminal"));
  request.timeout = checked_timeout(call, fields.seconds("timeout_s"));
  return request;
}

Task<HttpResponse> start(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  CommandRequest request = request_in(call, fields);
  std::optional<std::string> input = co_await input_in(call, fields, "stdin");
  const bool keeps_input_open = fields.flag("keep_stdin_open").value_or(false) || request.terminal;
  const bool is_background = fields.flag("background").value_or(false);
  const bool is_streamed = fields.flag("stream").value_or(false);
  require(!is_background || !is_streamed, "stream", "cannot go with background");
  const OutputFormat format{wants_events(call.exchange, is_streamed), is_text_encoding(fields.text("output_encoding"))};
  fields.refuse_the_rest();

  const std::shared_ptr<Command> command = co_await call.sandbox->commands().start(
      std::move(request), std::move(input).value_or(std::string()), keeps_input_open, call.exchange.cancellation());
  if (is_background) co_return co_await large_json_reply(call.exchange, command_json(*command), 201);
  // Nobody else knows of a command in the foreground, so it ends with its request.
  const std::stop_callback on_cancel(call.exchange.cancellation(), [&command] {
    if (!command->end()) command->signal(SIGKILL);
  });
  if (command->request().terminal) call.exchange.mark_endless();
  co_return co_await follow(call, command, format);
}

std::shared_ptr<Command> named_command(const Call& call) {
  return call.sandbox->commands().find(static_cast<int>(parse_integer("pid", call.segments[1], 0, INT32_MAX)));
}

Task<HttpResponse> list_commands(Call& call) {
  const auto commands = call.sandbox->commands().all();  // A copy, as commands come and go between turns.
  Json reply{{"commands", Json::array()}};
  Pacer pacer;
  std::size_t bytes = 0;
  for (const auto& [pid, command] : commands) {
    const std::size_t weight = json_weight(reply["commands"].emplace_back(command_json(*command)));
    bytes += weight;
    co_await require_reply_memory(call.exchange, bytes);
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

Task<HttpResponse> get_command(Call& call) {
  return large_json_reply(call.exchange, command_json(*named_command(call)));
}

Task<HttpResponse> get_output(Call& call) {
  Query query(call.exchange.query());
  const OutputFormat format{wants_events(call.exchange, query.flag("stream")),
                            is_text_encoding(query.text("output_encoding"))};
  query.refuse_the_rest();
  call.exchange.mark_endless();
  return follow(call, named_command(call), format);
}

Task<HttpResponse> write_input(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  std::optional<std::string> data = co_await input_in(call, fields, "data");
  const bool closes = fields.flag("close").value_or(false);
  fields.refuse_the_rest();
  const std::shared_ptr<Command> command = named_command(call);
  if (data) co_await call.sandbox->commands().write_input(command, std::move(*data), call.exchange.cancellation());
  if (closes) command->close_input();
  co_return no_content();
}

int signal_named(const std::string& name) {
  for (int number = 1; number < SIGRTMIN; ++number) {
    const char* known = ::sigabbrev_np(number);
    if (known != nullptr && (name == known || name == std::string("SIG") + known)) return number;
  }
  throw InvalidField("signal", "must be a name such as SIGTERM, SIGINT or SIGKILL");
}

Task<HttpResponse> send_signal(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  const int number = signal_named(fields.required("signal"));
  fields.refuse_the_rest();
  named_command(call)->signal(number);
  co_return no_content();
}

Task<HttpResponse> resize(Call& call) {
  Fields fields = co_await read_fields(call.exchange);
  named_command(call)->resize(size_in(std::move(fields)));
  co_return no_content();
}

}  // namespace

std::vector<Route> command_routes() {
  return {{"POST", "/v1/sandboxes/*/commands", in_sandbox<start>},
          {"GET", "/v1/sandboxes/*/commands", in_sandbox<list_commands>},
          {"GET", "/v1/sandboxes/*/commands/*", in_sandbox<get_command>},
          {"GET", "/v1/sandboxes/*/commands/*/output", in_sandbox<get_output>, Route::query},
          {"POST", "/v1/sandboxes/*/commands/*/input", in_sandbox<write_input>},
          {"POST", "/v1/sandboxes/*/commands/*/signal", in_sandbox<send_signal>},
          {"POST", "/v1/sandboxes/*/commands/*/resize", in_sandbox<resize>}};
}

}  // namespace sandfleet
