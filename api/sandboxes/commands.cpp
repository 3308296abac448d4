#include <csignal>
#include <cstring>

#include "api/fields.hpp"
#include "api/query.hpp"
#include "api/run_reply.hpp"
#include "api/sandboxes/routes.hpp"
#include "core/base64.hpp"
#include "leases/long_lease.hpp"
#include "scheduler/output_capture.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

struct Delivery {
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

// A stream has no limit, as it costs no memory.
Task<HttpResponse> follow(Call& call, std::shared_ptr<Command> command, Delivery delivery) {
  const DenialMark before = call.sandbox->denial_mark();
  Command::Reader reader(command, Command::Reader::From::what_is_kept);
  OutputCapture capture(delivery.as_events ? SIZE_MAX / 4 : call.sandbox->spec().limits.output_bytes, delivery.is_text);
  std::array<std::string, 2> output;
  const auto pass_on = [&](OutputStream stream, std::string bytes) {
    if (!delivery.as_events) output.at(static_cast<std::size_t>(stream)) += bytes;
    if (delivery.as_events && !bytes.empty())
      call.exchange.stream(kEventStream, output_event(stream, std::move(bytes), delivery.is_text));
  };
  if (delivery.as_events) {
    begin_events(call);
    send_event(call, "started", command_json(*command));
  }
  for (;;) {
    const std::optional<Output> piece = co_await reader.next(call.exchange.cancellation());
    if (!piece) break;
    pass_on(piece->stream, capture.add(piece->stream, piece->bytes));
    co_await call.exchange.await_room();
  }

  Json result = command_json(*command);
  std::int64_t dropped = reader.missed_bytes();
  auto endings = capture.finish();
  for (std::size_t stream = 0; stream < output.size(); ++stream) {
    dropped += endings.at(stream).dropped;
    pass_on(static_cast<OutputStream>(stream), std::move(endings.at(stream).tail));
    result[kStreamNames.at(stream)] = delivery.is_text ? std::move(output.at(stream)) : to_base64(output.at(stream));
  }
  result["truncated"] = dropped > 0;
  result["dropped_bytes"] = dropped;
  add_new_denials(call, before, result);
  co_return result_reply(call, result);
}

std::optional<std::string> input_in(Fields& fields, const std::string& name) {
  require(!fields.has(name) || !fields.has(name + "_base64"), name + "_base64", "cannot go with " + name);
  return fields.has(name) ? fields.text(name) : fields.base64(name + "_base64");
}

CommandRequest request_in(const Call& call, Fields& fields) {
  require(fields.has("command") != fields.has("argv"), "command", "give either this or argv");
  CommandRequest request{
      .argv = fields.list("argv"), .env = fields.environment("env"), .folder = fields.text("cwd").value_or("")};
  if (const auto script = fields.text("command")) request.argv = {"bash", "-c", *script};
  if (fields.has("terminal")) request.terminal = size_in(fields.object("terminal"));
  request.timeout = checked_timeout(call, fields.seconds("timeout_s"));
  return request;
}

Task<HttpResponse> start(Call& call) {
  Fields fields = Fields::parse(call.exchange.take_body());
  CommandRequest request = request_in(call, fields);
  std::string input = input_in(fields, "stdin").value_or("");
  const bool keeps_input_open = fields.flag("keep_stdin_open").value_or(false) || request.terminal;
  const bool is_background = fields.flag("background").value_or(false);
  const bool is_streamed = fields.flag("stream").value_or(false);
  require(!is_background || !is_streamed, "stream", "cannot go with background");
  const Delivery delivery{wants_events(call.exchange, is_streamed), is_text_encoding(fields.text("output_encoding"))};
  fields.refuse_the_rest();

  const std::shared_ptr<Command> command =
      co_await call.sandbox->start(std::move(request), std::move(input), keeps_input_open);
  if (is_background) co_return json_reply(command_json(*command), 201);
  // Nobody else knows of a command in the foreground, so it ends with its request.
  const std::stop_callback on_cancel(call.exchange.cancellation(), [&command] {
    if (!command->end()) command->signal(SIGKILL);
  });
  co_return co_await follow(call, command, delivery);
}

std::shared_ptr<Command> named_command(const Call& call) {
  return call.sandbox->command(static_cast<int>(parse_integer("pid", call.segments[1], 0, INT32_MAX)));
}

Task<HttpResponse> list_commands(Call& call) {
  Json commands = Json::array();
  for (const auto& [pid, command] : call.sandbox->commands()) commands.push_back(command_json(*command));
  co_return json_reply({{"commands", commands}});
}

Task<HttpResponse> get_command(Call& call) { co_return json_reply(command_json(*named_command(call))); }

Task<HttpResponse> get_output(Call& call) {
  Query query(call.exchange.query());
  const Delivery delivery{wants_events(call.exchange, query.flag("stream")),
                          is_text_encoding(query.text("output_encoding"))};
  query.refuse_the_rest();
  return follow(call, named_command(call), delivery);
}

Task<HttpResponse> write_input(Call& call) {
  Fields fields = Fields::parse(call.exchange.take_body());
  std::optional<std::string> data = input_in(fields, "data");
  const bool closes = fields.flag("close").value_or(false);
  fields.refuse_the_rest();
  const std::shared_ptr<Command> command = named_command(call);
  if (data) co_await call.sandbox->write_input(command, std::move(*data), call.exchange.cancellation());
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
  Fields fields = Fields::parse(call.exchange.take_body());
  const int number = signal_named(fields.required("signal"));
  fields.refuse_the_rest();
  named_command(call)->signal(number);
  co_return no_content();
}

Task<HttpResponse> resize(Call& call) {
  named_command(call)->resize(size_in(Fields::parse(call.exchange.take_body())));
  co_return no_content();
}

}  // namespace

std::vector<Route> command_routes() {
  return {{"POST", "/v1/sandboxes/*/commands", inside<start>},
          {"GET", "/v1/sandboxes/*/commands", inside<list_commands>},
          {"GET", "/v1/sandboxes/*/commands/*", inside<get_command>},
          {"GET", "/v1/sandboxes/*/commands/*/output", inside<get_output>, Route::query},
          {"POST", "/v1/sandboxes/*/commands/*/input", inside<write_input>},
          {"POST", "/v1/sandboxes/*/commands/*/signal", inside<send_signal>},
          {"POST", "/v1/sandboxes/*/commands/*/resize", inside<resize>}};
}

}  // namespace sandfleet
