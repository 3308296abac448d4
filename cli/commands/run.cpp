// `sandfleet run`: runs one program in a sandbox, streams its output, and exits with its code.
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/client/client_daemon.hpp"
#include "cli/client/daemon_client.hpp"
#include "cli/commands/commands.hpp"
#include "core/base64.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

struct RunOptions {
  std::string template_name = "python";
  std::string file;  // "-" for standard input.
  std::optional<std::string> code;
  std::optional<std::string> input_file;
  std::optional<double> timeout_s;
  std::vector<std::string> variables;
  std::vector<std::string> labels;
  std::vector<std::string> files;
  std::vector<std::string> output_files;
  std::string data_dir;
  std::string config_file;
};

void notice(const std::string& text) { fmt::print(stderr, "sandfleet: {}\n", text); }

std::string read_argument(const std::string& path) {
  return path == "-" ? read_all(STDIN_FILENO, "standard input") : read_file(path);
}

// The input goes with the request, so it must be read first. Callers often leave a pipe open that they never write to,
// so a pipe that stays silent for a second counts as empty.
std::string read_input(const RunOptions& options) {
  if (options.input_file) return read_argument(*options.input_file);
  if (options.file == "-" || ::isatty(STDIN_FILENO) != 0) return {};
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (::poll(&input, 1, 1000) > 0) return (input.revents & POLLNVAL) != 0 ? "" : read_argument("-");
  notice("standard input is silent, so the program gets none; `--stdin -` waits for it");
  return {};
}

Json to_object(const std::vector<std::string>& assignments, std::string_view flag) {
  Json object = Json::object();
  for (const std::string& assignment : assignments) {
    const auto equals = assignment.find('=');
    if (equals == std::string::npos) throw std::runtime_error(fmt::format("{} {}: give NAME=VALUE", flag, assignment));
    object[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return object;
}

// A file below the current folder keeps its path, and any other goes beside the program.
Json to_input_file(const std::string& argument) {
  const fs::path path = fs::path(argument).lexically_normal();
  const std::string content = read_file(argument);
  return {{"path", path.is_relative() && *path.begin() != ".." ? path : path.filename()},
          {"content_base64", to_base64(content)},
          {"executable", (fs::status(argument).permissions() & fs::perms::owner_exec) != fs::perms::none}};
}

Json build_request(const RunOptions& options) {
  if (options.code.has_value() != options.file.empty()) throw std::runtime_error("give one of FILE, - and -c CODE");
  Json request{{"template", options.template_name},
               {"env", to_object(options.variables, "--env")},
               {"labels", to_object(options.labels, "--label")},
               {"output_files", options.output_files}};
  request["code"] = options.code ? *options.code : read_argument(options.file);
  request["stdin_base64"] = to_base64(read_input(options));
  if (!std::isfinite(options.timeout_s.value_or(0))) throw std::runtime_error("--timeout must be a number above 0");
  if (options.timeout_s) request["timeout_s"] = *options.timeout_s;
  for (const std::string& file : options.files) request["files"].push_back(to_input_file(file));
  return request;
}

// Saves the files under the paths that were asked for, never under paths from the reply. False if any is missing.
bool save_output_files(const std::vector<std::string>& paths, const Json& result) {
  bool has_all = true;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const Json& file = result.at("files").at(index);
    if (file.contains("error")) {
      notice(fmt::format("{}: {}", paths[index], file.value("error", "")));
      has_all = false;
      continue;
    }
    fs::create_directories(fs::absolute(paths[index]).parent_path());
    write_file(paths[index], from_base64(file.at("content_base64")).value_or(""));
  }
  return has_all;
}

int exit_code_of(const Json& result) {
  const std::string status = result.at("status");
  if (status == "ok" || status == "error") return result.at("exit_code");
  if (status == "timeout") {
    notice("the program timed out");
    return 124;
  }
  if (status == "out_of_memory") {
    notice("the program ran out of memory");
    return 137;
  }
  notice("the run ended as " + status);
  return kExitOurFailure;
}

int run(const RunOptions& options) {
  Json request = build_request(options);
  const ClientDaemon daemon(options.data_dir, options.config_file, options.template_name);

  const auto print = [](OutputStream stream, std::string_view bytes) {
    write_all(stream == OutputStream::out ? STDOUT_FILENO : STDERR_FILENO, bytes, "writing the output");
  };
  Json result;
  try {
    result =
        stream_call(daemon.address(), "/v1/runs", std::move(request), {print, [] { return interrupted_by() != 0; }});
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::broken_pipe) return 128 + SIGPIPE;
    throw;
  } catch (const std::exception&) {
    if (interrupted_by() != 0) return 128 + interrupted_by();
    throw;
  }

  if (result.value("truncated", false)) {
    notice(fmt::format("{} bytes were dropped from the middle of the output", result.at("dropped_bytes").dump()));
  }
  for (const Json& denial : result.value("network_denied", Json::array())) {
    notice(fmt::format("the network denied {}:{}: {}", denial.value("host", ""), denial.value("port", 0),
                       denial.value("why", "")));
  }
  const bool has_files = save_output_files(options.output_files, result);
  const int code = exit_code_of(result);
  return code == 0 && !has_files ? kExitOurFailure : code;
}

}  // namespace

Action declare_run(Flags& flags) {
  auto options = std::make_shared<RunOptions>();
  flags.add("FILE", &options->file, "The program, or - to read it from standard input");
  flags.add("-c CODE", &options->code, "The program itself");
  flags.add("-t,--template NAME", &options->template_name, "What to run it in (python)");
  flags.add("--timeout S", &options->timeout_s, "Seconds, if fewer than the template's");
  flags.add("--stdin FILE", &options->input_file, "The program's input: a file, or -");
  flags.add("-e,--env NAME=VALUE", &options->variables, "Set a variable");
  flags.add("--label NAME=VALUE", &options->labels, "Label the run in the ledger");
  flags.add("--file PATH", &options->files, "Copy a file into the working folder");
  flags.add("--output-file PATH", &options->output_files, "Copy a file back from there");
  flags.add_data_dir(options->data_dir);
  flags.add_config(options->config_file);
  return [options] { return run(*options); };
}

}  // namespace sandfleet
