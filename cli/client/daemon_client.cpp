#include "cli/client/daemon_client.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/base64.hpp"
#include "core/template.hpp"
#include "net/blocking_call.hpp"
#include "report/text.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

AsyncCall call_to(const DaemonAddress& daemon, const std::string& method, const std::string& path) {
  return {.method = method,
          .url = daemon.url + path,
          .headers = {"Authorization: Bearer " + daemon.key},
          .deadline = std::chrono::minutes(5)};
}

[[noreturn]] void throw_refusal(const HttpReply& reply) {
  const Json problem = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (problem.contains("detail")) throw std::runtime_error(problem.value("detail", ""));
  throw std::runtime_error(fmt::format("the server answered with HTTP {}: is it a sandfleet daemon?", reply.status));
}

// Splits a daemon's server-sent events, each of which is an `event:` line and a `data:` line.
class EventReader {
 public:
  explicit EventReader(std::function<void(std::string_view, Json)> on_event) : on_event_(std::move(on_event)) {}

  void feed(std::string_view bytes) {
    for (auto end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
      line_ += bytes.substr(0, end);
      bytes.remove_prefix(end + 1);
      if (line_.starts_with("event: ")) name_ = line_.substr(7);
      if (line_.starts_with("data: ")) on_event_(name_, Json::parse(line_.substr(6)));
      line_.clear();
    }
    line_ += bytes;
  }

 private:
  std::function<void(std::string_view, Json)> on_event_;
  std::string line_;
  std::string name_;
};

}  // namespace

Json get_json(const DaemonAddress& daemon, const std::string& path) {
  const HttpReply reply = blocking_call(call_to(daemon, "GET", path));
  if (reply.status != 200) throw_refusal(reply);
  return Json::parse(reply.body);
}

Json send_json(const DaemonAddress& daemon, const std::string& method, const std::string& path, const Json& body) {
  AsyncCall call = call_to(daemon, method, path);
  call.body = body.dump();
  const HttpReply reply = blocking_call(std::move(call));
  if (reply.status / 100 != 2) throw_refusal(reply);
  return reply.body.empty() ? Json() : Json::parse(reply.body);
}

void put_bytes(const DaemonAddress& daemon, const std::string& path, std::string bytes) {
  AsyncCall call = call_to(daemon, "PUT", path);
  call.content_type = "application/octet-stream";
  call.body = std::move(bytes);
  if (const HttpReply reply = blocking_call(std::move(call)); reply.status / 100 != 2) throw_refusal(reply);
}

void get_bytes(const DaemonAddress& daemon, const std::string& path, std::function<void(std::string_view)> on_bytes) {
  AsyncCall call = call_to(daemon, "GET", path);
  call.deadline = std::chrono::hours(1);
  call.on_body = std::move(on_bytes);
  if (const HttpReply reply = blocking_call(std::move(call)); reply.status != 200) throw_refusal(reply);
}

std::string sandbox_path(const std::string& id) {
  if (!is_plain_name(id) || id.starts_with('.')) {
    throw std::runtime_error(
        fmt::format("\"{}\" is not a sandbox's id: `sandfleet sandbox list` shows the ids", printable(id)));
  }
  return "/v1/sandboxes/" + id;
}

Json stream_call(const DaemonAddress& daemon, const std::string& path, Json request, const StreamListener& listener) {
  request["stream"] = true;
  request["output_encoding"] = "base64";
  Json result;
  EventReader events([&](std::string_view name, Json data) {
    if (name == "error") throw std::runtime_error(data.value("detail", ""));
    if (name == "stdout" || name == "stderr") {
      listener.on_output(name == "stdout" ? OutputStream::out : OutputStream::err,
                         from_base64(data.at("data")).value_or(""));
    } else if (name == "started" && listener.on_start) {
      listener.on_start(data.at("pid"));
    } else if (name == "result") {
      result = std::move(data);
    }
  });

  AsyncCall call = call_to(daemon, "POST", path);
  call.deadline = kNoDeadline;
  call.on_body = [&events](std::string_view bytes) { events.feed(bytes); };
  try {
    call.body = request.dump();
  } catch (const Json::type_error& error) {
    throw std::runtime_error(fmt::format("code, paths and variables must be UTF-8 text ({})", error.what()));
  }
  const HttpReply reply = blocking_call(std::move(call), listener.should_abort);
  if (reply.status != 200) throw_refusal(reply);
  if (result.is_null()) throw std::runtime_error("the daemon's reply ended before its result");
  return result;
}

}  // namespace sandfleet
