#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/bench_command.hpp"
#include "cli/commands.hpp"
#include "cli/daemon.hpp"
#include "os/environment.hpp"

namespace sandfleet {
namespace {

struct Arguments {
  std::string data_dir;
  std::string config_file;
  std::string listen;
  bool as_json = false;
  RunOptions run;
  BenchOptions bench;
};

int serve_command(const Arguments& arguments) {
  Config config = load_config(arguments.config_file);
  if (!arguments.listen.empty()) config.listen = arguments.listen;
  Daemon daemon(config, arguments.data_dir, environment_variable("SANDFLEET_API_KEY"));
  daemon.stop_on_signals();
  daemon.run();
  return 0;
}

void add_run_options(CLI::App& command, RunOptions& options) {
  const auto add_repeated = [&](const char* name, std::vector<std::string>& values, const char* type,
                                const char* help) {
    command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
  };
  command.add_option("FILE", options.file, "The program, or - to read it from standard input");
  command.add_option("-c", options.code, "The program itself")->type_name("CODE");
  command.add_option("-t,--template", options.template_name, "What to run it in")->capture_default_str();
  command.add_option("--timeout", options.timeout_s, "Seconds, if fewer than the template's");
  command.add_option("--stdin", options.input_file, "The program's input: a file, or -")->type_name("FILE");
  add_repeated("-e,--env", options.variables, "NAME=VALUE", "Set a variable");
  add_repeated("--label", options.labels, "NAME=VALUE", "Label the run in the ledger");
  add_repeated("--file", options.files, "PATH", "Copy a file into the working folder");
  add_repeated("--output-file", options.output_files, "PATH", "Copy a file back from there");
}

void add_bench_flags(CLI::App& command, BenchOptions& options) {
  command.add_option("--rate", options.rate, "Open loop: runs a second (the default, at 20)");
  command.add_flag("--poisson", options.poisson, "Random gaps instead of even ones");
  command.add_option("--seed", options.seed, "The seed of --poisson");
  command.add_option("--clients", options.clients, "Closed loop: clients that each wait for their reply");
  command.add_option("--burst", options.burst, "This many runs at once");
  command.add_option("--duration-s", options.duration_s, "How long to send for (5)");
  command.add_option("--runs", options.runs, "How many runs to send");
  command.add_option("--template", options.template_name, "The template (python)");
  command.add_option("-c", options.code, "The code (a program that prints 1)");
  command.add_option("--expect", options.expect, "The exact output that -c must give");
  command.add_option("--programs", options.programs_file, "A JSON Lines file of programs to send in turn");
  command.add_option("--connections", options.connections, "The most connections of an open loop (512)");
  command.add_option("--reply-timeout-s", options.reply_timeout_s, "When to give up on a reply (120)");
  command.add_flag("--json", options.json, "Print JSON");
  command.add_flag("--samples", options.samples, "Add each run to the JSON");
}

int execute(int argc, char** argv) {
  CLI::App app("Runs untrusted code in pre-warmed, metered sandboxes.", "sandfleet");
  app.set_version_flag("--version", "sandfleet " SANDFLEET_VERSION);
  app.require_subcommand(0, 1);
  Arguments arguments;

  CLI::App* serve = app.add_subcommand("serve", "Run the daemon");
  serve->add_option("--listen", arguments.listen, "HOST:PORT")->default_str(kDefaultListen);
  CLI::App* run = app.add_subcommand("run", "Run a program in a sandbox and stream its output");
  add_run_options(*run, arguments.run);
  CLI::App* status = app.add_subcommand("status", "Show a daemon's pools and spend");
  status->add_flag("--json", arguments.as_json, "Print JSON");
  CLI::App* doctor = app.add_subcommand("doctor", "Check this host by making real sandboxes");
  CLI::App* bench = app.add_subcommand("bench", "Load a daemon and report its latency");
  add_bench_flags(*bench, arguments.bench);
  for (CLI::App* command : {serve, run, status, bench}) {
    command->add_option("--data-dir", arguments.data_dir, "The daemon's data folder")->type_name("DIR");
  }
  for (CLI::App* command : {serve, run, doctor}) {
    command->add_option("--config", arguments.config_file, "A TOML config file")->type_name("FILE");
  }

  // The other exit codes of `run` are the program's.
  const auto failure_code = [&] { return run->parsed() ? kExitOurFailure : 1; };
  try {
    app.parse(argc, argv);
    if (serve->parsed()) return serve_command(arguments);
    if (run->parsed()) return run_command(arguments.run, arguments.data_dir, arguments.config_file);
    if (status->parsed()) return status_command(arguments.data_dir, arguments.as_json);
    if (doctor->parsed()) return doctor_command(arguments.config_file);
    if (bench->parsed()) return bench_command(arguments.bench, require_daemon(arguments.data_dir));
    fmt::print(stderr, "{}", app.help());
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "sandfleet: {}\n", error.what());
  }
  return failure_code();
}

}  // namespace
}  // namespace sandfleet

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  spdlog::set_default_logger(spdlog::stderr_color_mt("sandfleet"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  return sandfleet::execute(argc, argv);
} catch (...) {
  return sandfleet::kExitOurFailure;  // Not even standard error works.
}
