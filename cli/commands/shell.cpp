// `sandfleet shell`: connects this terminal to a shell in a long-lived sandbox.
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <future>
#include <nlohmann/json.hpp>

#include "cli/client/client_daemon.hpp"
#include "cli/client/daemon_client.hpp"
#include "cli/commands/commands.hpp"
#include "core/base64.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;
using namespace std::chrono_literals;

struct ShellOptions {
  std::string sandbox_id;
  std::optional<std::string> template_name;
  std::string data_dir;
  std::string config_file;
};

// Puts the terminal in raw mode for as long as it lives, so that keys go to the sandbox as they are typed, Ctrl-C too.
class RawKeyboard {
 public:
  RawKeyboard() : is_terminal_(::tcgetattr(STDIN_FILENO, &before_) == 0) {
    termios raw = before_;
    ::cfmakeraw(&raw);
    if (is_terminal_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  RawKeyboard(const RawKeyboard&) = delete;
  RawKeyboard& operator=(const RawKeyboard&) = delete;
  ~RawKeyboard() {
    if (is_terminal_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &before_);
  }

 private:
  termios before_{};
  bool is_terminal_;
};

Json window_size() {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_col == 0 || window.ws_row == 0)
    return Json::object();
  return {{"columns", window.ws_col}, {"rows", window.ws_row}};
}

// One shell session: it streams the shell's output, and sends on the keys and the window's size until the shell ends.
class Terminal {
 public:
  // `is_own` means that the sandbox was made for this session. Its life is then extended only while this process runs.
  Terminal(const DaemonAddress& daemon, std::string sandbox_path, bool is_own)
      : daemon_(daemon), sandbox_path_(std::move(sandbox_path)), is_own_(is_own) {}

  int run() {
    const RawKeyboard keyboard;
    const Json request{{"argv", {"sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"}},
                       {"terminal", size_}};
    const StreamListener listener{
        .on_output = [](OutputStream /*stream*/,
                        std::string_view bytes) { write_all(STDOUT_FILENO, bytes, "the terminal"); },
        .should_abort = [] { return interrupted_by() != 0; },
        .on_start = [this](int pid) { pid_ = pid; }};
    auto result = std::async(std::launch::async,
                             [&] { return stream_call(daemon_, sandbox_path_ + "/commands", request, listener); });
    while (result.wait_for(pid_ < 0 || has_input_ended_ ? 20ms : 0ms) != std::future_status::ready) {
      if (pid_ >= 0) forward_input();
    }
    if (interrupted_by() != 0) return 128 + interrupted_by();
    const Json exit_code = result.get().at("exit_code");
    if (exit_code.is_null()) throw std::runtime_error("the sandbox has ended");
    return exit_code;
  }

 private:
  void forward_input() {
    const std::string command_path = fmt::format("{}/commands/{}", sandbox_path_, pid_.load());
    if (const std::string keys = read_keys(); !keys.empty())
      post(command_path + "/input", {{"data_base64", to_base64(keys)}});
    if (const Json size = window_size(); size != std::exchange(size_, size)) post(command_path + "/resize", size);
    if (is_own_ && std::chrono::steady_clock::now() > extended_at_ + 1min) {
      extended_at_ = std::chrono::steady_clock::now();
      post(sandbox_path_ + "/extend", {{"ttl_s", 300}});
    }
  }

  std::string read_keys() {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    if (has_input_ended_ || ::poll(&input, 1, 50) <= 0) return {};
    std::array<char, 4096> keys{};
    const ssize_t size = ::read(STDIN_FILENO, keys.data(), keys.size());
    has_input_ended_ = size <= 0;
    // Type `exit` instead of Ctrl-D, which is lost if it comes before the shell has taken the terminal over.
    return has_input_ended_ ? "\nexit\n" : std::string(keys.data(), size);
  }

  void post(const std::string& path, const Json& body) const try {
    send_json(daemon_, "POST", path, body);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): if the shell has ended, its stream says how.
  }

  const DaemonAddress& daemon_;
  std::string sandbox_path_;
  bool is_own_;
  std::atomic<int> pid_ = -1;
  Json size_ = window_size();
  bool has_input_ended_ = false;
  std::chrono::steady_clock::time_point extended_at_ = std::chrono::steady_clock::now();
};

int open_shell(const ShellOptions& options) {
  defer_interrupts();
  if (!options.sandbox_id.empty()) {
    if (options.template_name) throw std::runtime_error("give a sandbox's id or --template, not both");
    const DaemonAddress daemon = require_daemon(options.data_dir);
    return Terminal(daemon, sandbox_path(options.sandbox_id), /*is_own=*/false).run();
  }
  const std::string template_name = options.template_name.value_or("workspace");
  const ClientDaemon daemon(options.data_dir, options.config_file, template_name);
  const Json made = send_json(daemon.address(), "POST", "/v1/sandboxes", {{"template", template_name}});
  const std::string path = sandbox_path(made.value("id", ""));
  const int code = Terminal(daemon.address(), path, /*is_own=*/true).run();
  send_json(daemon.address(), "DELETE", path, Json::object());
  return code;
}

}  // namespace

Action declare_shell(Flags& flags) {
  auto options = std::make_shared<ShellOptions>();
  flags.add("SANDBOX", &options->sandbox_id, "The id of a sandbox that is running. Without it, a new one");
  flags.add("-t,--template NAME", &options->template_name, "The new one's template (workspace)");
  flags.add_data_dir(options->data_dir);
  flags.add_config(options->config_file);
  return [options] { return open_shell(*options); };
}

}  // namespace sandfleet
