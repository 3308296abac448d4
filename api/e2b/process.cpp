#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <csignal>
#include <cstring>

#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "api/common/stream_names.hpp"
#include "api/common/transfer.hpp"
#include "api/e2b/connect.hpp"
#include "api/e2b/services.hpp"
#include "async/pacing.hpp"
#include "core/base64.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

Json event(const char* kind, const Json& content) { return {{"event", {{kind, content}}}}; }

// Protobuf's JSON leaves out what is zero.
Json end_json(const Exited& exit, RunStatus status) {
  if (exit.was_signalled) {
    const char* name = ::sigdescr_np(exit.code - 128);
    const std::string how = "signal: " + boost::to_lower_copy(std::string(name != nullptr ? name : "unknown"));
    return {{"exitCode", -1},
            {"status", how},
            {"error", status == RunStatus::out_of_memory ? how + " (out of memory)" : how}};
  }
  const std::string how = fmt::format("exit status {}", exit.code);
  if (exit.code == 0) return {{"exited", true}, {"status", how}};
  return {{"exitCode", exit.code}, {"exited", true}, {"status", how}, {"error", how}};
}

Task<HttpResponse> follow(HttpExchange& exchange, std::shared_ptr<Command> command, Command::Reader::From from) {
  Command::Reader reader(command, from);
  begin_stream(exchange, event("start", {{"pid", command->pid()}}), event("keepalive", Json::object()));
  for (;;) {
    const std::optional<Output> output = co_await reader.next(exchange.cancellation());
    if (!output) break;
    const char* name = command->request().terminal ? "pty" : kStreamNames.at(static_cast<std::size_t>(output->stream));
    std::function<std::string()> write = [&] { return framed(event("data", {{name, to_base64(output->bytes)}})); };
    co_await render_part(exchange, kStreamType, output->bytes.size(), std::move(write));
  }
  const CommandEnd end = command->end().value_or(CommandEnd());
  if (!end.exit) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
  if (end.status == RunStatus::timeout)
    co_return end_stream("deadline_exceeded", "the command ran past its time limit");
  send_message(exchange, event("end", end_json(*end.exit, end.status)));
  co_return end_stream();
}

TerminalSize size_in(Fields& fields) {
  Fields size = fields.object("pty").object("size");
  return {std::max(1, size.integer("cols", 0, 65'535).value_or(80)), size.integer("rows", 0, 65'535).value_or(24)};
}

Task<HttpResponse> start(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  Fields process = fields.object("process");
  CommandRequest request{.argv = process.list("args"),
                         .env = process.environment("envs"),
                         .folder = process.text("cwd").value_or(""),
                         .tag = fields.text("tag").value_or(""),
                         .user = user_of_rpc(call.exchange)};
  require_at_most(request.tag.size(), 1024, "tag", "bytes");
  request.argv.insert(request.argv.begin(), process.required("cmd"));
  if (fields.has("pty")) request.terminal = size_in(fields);
  constexpr std::string_view kTimeout = "Connect-Timeout-Ms";
  if (const std::string_view given = call.exchange.header(kTimeout); !given.empty() && given != "0") {
    request.timeout = std::chrono::milliseconds(parse_integer(kTimeout, given, 1, 9'999'999'999));
  }
  const bool keeps_input_open = fields.flag("stdin").value_or(true) || request.terminal;
  // The SDKs keep this stream open for a background command too, and do not say which kind it is. So a stopping daemon
  // waits for the stream only while it is young. A command with no time limit is most likely a server.
  const std::chrono::seconds endless_after(request.terminal ? 0 : request.timeout ? 60 : 5);
  process.refuse_the_rest_if_set();
  fields.refuse_the_rest_if_set();
  const std::shared_ptr<Command> command = co_await call.sandbox->commands().start(
      std::move(request), std::string(), keeps_input_open, call.exchange.cancellation());
  const auto marking = call.sandbox->clock().after(endless_after, [&call] { call.exchange.mark_endless(); });
  co_return co_await follow(call.exchange, command, Command::Reader::From::what_is_kept);
}

std::shared_ptr<Command> selected(const Call& call, Fields& fields) {
  Fields selector = fields.object("process");
  const std::optional<std::string> tag = selector.text("tag");
  if (!tag) return call.sandbox->commands().find(selector.integer("pid", 0, INT32_MAX).value_or(-1));
  for (const auto& [pid, command] : call.sandbox->commands().all()) {
    if (!command->end() && command->request().tag == tag) return command;
  }
  throw Refused(RefusalCode::not_found, fmt::format("there is no command with the tag {}", tag->substr(0, 100)));
}

Task<HttpResponse> connect_process(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  call.exchange.mark_endless();
  co_return co_await follow(call.exchange, selected(call, fields), Command::Reader::From::now_on);
}

Task<HttpResponse> list_processes(Call& call) {
  const Fields fields = co_await read_message(call.exchange);
  fields.refuse_the_rest_if_set();
  const auto commands = call.sandbox->commands().all();  // A copy, as commands come and go between turns.
  Json reply = Json::object();
  Pacer pacer;
  std::size_t bytes = 0;
  for (const auto& [pid, command] : commands) {
    if (command->end()) continue;
    const CommandRequest& request = command->request();
    const Json config{{"cmd", request.argv.front()},
                      {"args", std::vector(request.argv.begin() + 1, request.argv.end())},
                      {"envs", request.env},
                      {"cwd", request.folder}};
    Json& listed = reply["processes"].emplace_back(Json{{"pid", pid}, {"config", config}});
    if (!request.tag.empty()) listed["tag"] = request.tag;
    const std::size_t weight = json_weight(listed);
    bytes += weight;
    co_await require_reply_memory(call.exchange, bytes);
    if (pacer.is_due_after(weight)) co_await next_turn();
  }
  co_return co_await large_json_reply(call.exchange, std::move(reply));
}

// Passes on the `input` of a message.
Task<> pass_input(Call& call, std::shared_ptr<Command> command, Fields& message) {
  Fields input = message.object("input");
  const std::string name = input.has("pty") ? "pty" : "stdin";
  std::optional<std::string> bytes = co_await read_base64(call.exchange, input, name);
  co_await call.sandbox->commands().write_input(command, std::move(bytes).value_or(std::string()),
                                                call.exchange.cancellation());
}

Task<HttpResponse> send_input(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  co_await pass_input(call, selected(call, fields), fields);
  co_return unary_reply();
}

// A `start` message chooses the command, and each `data` message has input for it. The command's stdin stays open
// afterwards.
Task<HttpResponse> stream_input(Call& call) {
  MessageReader messages(call.exchange);
  call.exchange.mark_endless();
  std::shared_ptr<Command> command;
  for (Pacer pacer;;) {
    std::optional<Fields> message = co_await messages.next();
    if (!message) break;
    if (message->has("start")) {
      Fields selection = message->object("start");
      command = selected(call, selection);
    } else if (message->has("data")) {
      require(command != nullptr, "data", "must follow a start message");
      Fields data = message->object("data");
      co_await pass_input(call, command, data);
    }
    std::ignore = message->take("keepalive");
    message->refuse_the_rest_if_set();
    if (pacer.is_due_after(kListItemWeight)) co_await next_turn();
  }
  send_message(call.exchange, Json::object());
  co_return end_stream();
}

Task<HttpResponse> close_input(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  selected(call, fields)->close_input();
  co_return unary_reply();
}

Task<HttpResponse> send_signal(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  const nlohmann::json given = fields.take("signal").value_or(nullptr);
  const bool is_kill = given == "SIGNAL_SIGKILL" || given == SIGKILL;
  require(is_kill || given == "SIGNAL_SIGTERM" || given == SIGTERM, "signal",
          "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
  const std::shared_ptr<Command> command = selected(call, fields);
  command->signal(is_kill ? SIGKILL : SIGTERM);
  if (is_kill) co_await command->await_end(std::chrono::seconds(1));  // So that the next List omits it.
  co_return unary_reply();
}

Task<HttpResponse> update(Call& call) {
  Fields fields = co_await read_message(call.exchange);
  const std::shared_ptr<Command> command = selected(call, fields);
  if (fields.has("pty")) command->resize(size_in(fields));
  co_return unary_reply();
}

}  // namespace

std::vector<Route> process_routes() {
  return {{"POST", "/process.Process/Start", start},
          {"POST", "/process.Process/Connect", connect_process},
          {"POST", "/process.Process/List", list_processes},
          {"POST", "/process.Process/SendInput", send_input},
          {"POST", "/process.Process/StreamInput", stream_input, Route::upload},
          {"POST", "/process.Process/CloseStdin", close_input},
          {"POST", "/process.Process/SendSignal", send_signal},
          {"POST", "/process.Process/Update", update}};
}

}  // namespace sandfleet::e2b
