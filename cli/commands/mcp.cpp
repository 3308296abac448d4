// `sandfleet mcp`: MCP on standard input and output. Each line goes to a daemon's /mcp, and the reply comes back as a
// line.
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <list>
#include <mutex>
#include <nlohmann/json.hpp>

#include "cli/client/client_daemon.hpp"
#include "cli/commands/commands.hpp"
#include "core/base64.hpp"
#include "core/json_text.hpp"
#include "net/blocking_call.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMostCallsAtOnce = 64;
constexpr std::size_t kLongestLineBytes = 64 * kMiB;
constexpr int kInternalError = -32603;

// A message without its tool's arguments, which may be large. Not an object if the message is not one.
Json outline_of(const std::string& message) {
  const auto is_kept = [](int depth, Json::parse_event_t event, const Json& value) {
    return depth <= 3 && (event != Json::parse_event_t::key || value != "arguments");
  };
  return Json::parse(message, is_kept, /*allow_exceptions=*/false);
}

// From revision 2026-07-28, HTTP repeats some fields of a message in headers. Standard input has only the message.
std::vector<std::string> headers_that_repeat(const Json& outline) {
  constexpr auto kHeaders = std::to_array<std::pair<const char*, const char*>>(
      {{"MCP-Protocol-Version", "/params/_meta/io.modelcontextprotocol~1protocolVersion"},
       {"Mcp-Method", "/method"},
       {"Mcp-Name", "/params/name"}});
  std::vector<std::string> headers;
  for (const auto& [name, path] : kHeaders) {
    const Json::json_pointer field(path);
    if (!outline.contains(field) || !outline[field].is_string()) break;
    const std::string value = outline[field];
    const bool is_plain =
        !value.starts_with("=?") && std::ranges::all_of(value, [](char each) { return each > ' ' && each <= '~'; });
    headers.push_back(fmt::format("{}: {}", name, is_plain ? value : "=?base64?" + to_base64(value) + "?="));
  }
  return headers;
}

// Passes the messages of one MCP session to the daemon, each on a thread of its own. It lives as long as the command.
class Bridge {
 public:
  explicit Bridge(DaemonAddress daemon) : daemon_(std::move(daemon)) {}

  // Calls run concurrently, so that a long one can be cancelled and holds up no other.
  void pass_on(std::string message) {
    if (message.find_first_not_of(" \t\r") == std::string::npos) return;
    const auto is_done = [](const std::future<void>& call) {
      return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
    calls_.remove_if(is_done);
    if (calls_.size() >= kMostCallsAtOnce) calls_.pop_front();
    calls_.push_back(std::async(std::launch::async, [this, message = std::move(message)] { exchange(message); }));
  }

  void finish() {
    calls_.clear();
    try {
      std::ignore = blocking_call(request("DELETE", "", std::chrono::seconds(5)));
    } catch (const TransportError& error) {
      fmt::print(stderr, "sandfleet: the session's sandbox is left to expire: {}\n", error.what());
    }
  }

 private:
  [[nodiscard]] AsyncCall request(const char* method, const std::string& body, Duration deadline) const {
    return {.method = method,
            .url = daemon_.url + "/mcp",
            .body = body,
            .headers = {"Authorization: Bearer " + daemon_.key, "Mcp-Session-Id: " + session_},
            .deadline = deadline};
  }

  void exchange(const std::string& message) {
    const Json outline = outline_of(message);
    AsyncCall call = request("POST", message, kNoDeadline);
    for (std::string& header : headers_that_repeat(outline)) call.headers.push_back(std::move(header));
    try {
      const HttpReply reply = blocking_call(std::move(call), [] { return interrupted_by() != 0; });
      if (reply.status == 200) return print(reply.body);
      if (reply.status == 202) return;
      const Json refusal = parse_json(reply.body).value_or(Json());
      if (refusal.contains("error")) return fail(outline, refusal["error"]);
      const Json cause = refusal.contains("detail") ? refusal["detail"] : Json(fmt::format("HTTP {}", reply.status));
      fail(outline, {{"code", kInternalError}, {"message", cause}});
    } catch (const TransportError& error) {
      fail(outline, {{"code", kInternalError}, {"message", error.what()}});
    }
  }

  // Answers with an error under the request's own id, without which the client would wait for ever. A notification has
  // no id, and gets no answer.
  void fail(const Json& asked, const Json& error) {
    if (asked.is_object() && !asked.contains("id")) return;
    print(to_text({{"jsonrpc", "2.0"}, {"id", asked.is_object() ? asked["id"] : Json()}, {"error", error}}));
  }

  void print(const std::string& line) {
    const std::scoped_lock lock(printing_);
    std::fwrite(line.data(), 1, line.size(), stdout);
    std::fputc('\n', stdout);
    std::fflush(stdout);
  }

  DaemonAddress daemon_;
  std::string session_ = random_hex(32);
  std::mutex printing_;
  std::list<std::future<void>> calls_;
};

// Calls `take` with each line, until the input ends or a signal comes. It polls, because a blocking read would not
// notice the signal.
void read_lines(const std::function<void(std::string)>& take) {
  std::string line;
  std::string chunk(64 * kKiB, '\0');
  for (pollfd input{.fd = STDIN_FILENO, .events = POLLIN}; interrupted_by() == 0;) {
    if (::poll(&input, 1, 200) <= 0) continue;
    const ssize_t size = ::read(STDIN_FILENO, chunk.data(), chunk.size());
    if (size <= 0) return take(std::move(line));
    for (const char byte : std::string_view(chunk.data(), size)) {
      if (byte == '\n') take(std::exchange(line, {}));
      if (byte != '\n' && line.size() < kLongestLineBytes) line += byte;
    }
  }
}

}  // namespace

Action declare_mcp(Flags& flags) {
  struct Options {
    std::string data_dir;
    std::string config_file;
  };
  auto options = std::make_shared<Options>();
  flags.add_data_dir(options->data_dir);
  flags.add_config(options->config_file);
  return [options] {
    const ClientDaemon daemon(options->data_dir, options->config_file, /*template_name=*/"");
    defer_interrupts();
    Bridge bridge(daemon.address());
    read_lines([&bridge](std::string line) { bridge.pass_on(std::move(line)); });
    bridge.finish();
    return 0;
  };
}

}  // namespace sandfleet
