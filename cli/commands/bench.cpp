// `sandfleet bench`: turns the flags into a load, which cli/bench/ sends.
#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "cli/bench/load.hpp"
#include "cli/bench/render.hpp"
#include "cli/bench/summary.hpp"
#include "cli/commands/commands.hpp"
#include "cli/flags/flag_range.hpp"
#include "cli/flags/require.hpp"
#include "cli/flags/trace_flags.hpp"
#include "daemon/address.hpp"
#include "os/descriptor_limit.hpp"

namespace sandfleet {
namespace {

// The flags as given. docs/performance.md describes them.
struct BenchOptions {
  std::optional<double> rate;
  bool poisson = false;
  std::uint64_t seed = 1;
  std::optional<int> clients;
  std::optional<int> burst;
  std::optional<std::string> trace_file;
  TraceFlags trace;
  std::optional<double> speed;
  std::optional<double> duration_s;
  std::optional<std::int64_t> runs;
  std::optional<std::string> template_name;
  std::optional<std::string> code;
  std::optional<std::string> expect;
  std::optional<std::string> programs_file;
  int connections = 512;
  double reply_timeout_s = 120;
  bool json = false;
  bool samples = false;
  std::string data_dir;
};

constexpr double kDefaultRate = 20;
constexpr double kDefaultDurationS = 5;
constexpr int kMostConnections = 20'000;

bench::Nanos seconds_flag(const char* flag, double seconds) {
  return std::chrono::round<bench::Nanos>(std::chrono::duration<double>(in_range(flag, seconds, 0.001, 86'400.0)));
}

bench::Replayed replay_from(const std::string& path, const BenchOptions& options) {
  const double speed = in_range("--speed", options.speed.value_or(1), 0.001, 1e6);
  const Trace trace = options.trace.read(path, Calendar());
  bench::Replayed replayed;
  for (const Trace::Arrival& run : trace.arrivals) {
    const double due_s = to_seconds(run.at - trace.arrivals.front().at) / speed;
    require(due_s <= 366 * 86'400, "--trace: the replay would take longer than the limit of 366 days");
    replayed.due.emplace_back(from_seconds(due_s));
  }
  return replayed;
}

bench::Pacing pacing_from(const BenchOptions& options) {
  const bool open_loop = options.rate || options.poisson;
  require(int{open_loop} + int{options.clients.has_value()} + int{options.burst.has_value()} +
                  int{options.trace_file.has_value()} <=
              1,
          "choose one of --rate (with or without --poisson), --clients, --burst and --trace");
  require(!options.speed || options.trace_file, "--speed needs --trace");
  if (options.trace_file) return replay_from(*options.trace_file, options);
  if (options.clients) return bench::ClosedLoop{in_range("--clients", *options.clients, 1, kMostConnections)};
  if (options.burst) return bench::Burst{in_range("--burst", *options.burst, 1, kMostConnections)};
  return bench::OpenLoop{.per_second = in_range("--rate", options.rate.value_or(kDefaultRate), 0.001, 100'000.0),
                         .poisson = options.poisson,
                         .seed = options.seed};
}

std::vector<bench::Program> programs_from(const BenchOptions& options) {
  require(!options.code || !options.programs_file, "choose one of -c and --programs");
  require(!options.expect || options.code, "--expect needs -c");
  if (options.programs_file) {
    const std::string& path = *options.programs_file;
    std::ifstream file(path);
    if (!file) throw std::runtime_error(fmt::format("{}: {}", path, std::generic_category().message(errno)));
    return bench::read_programs(file, path, options.template_name);
  }
  const std::string template_name = options.template_name.value_or("python");
  if (!options.code) return {bench::trivial_program(template_name)};
  return {{.id = "-c", .template_name = template_name, .code = *options.code, .expected_stdout = options.expect}};
}

bench::Extent extent_from(const BenchOptions& options, std::int64_t program_count) {
  bench::Extent extent;
  if (options.runs) extent.runs = in_range<std::int64_t>("--runs", *options.runs, 1, 100'000'000);
  if (options.duration_s) extent.duration = seconds_flag("--duration-s", *options.duration_s);
  if (extent.runs || extent.duration) {
    require(!options.burst, "--burst is the number of runs, so it takes neither --runs nor --duration-s");
    return extent;
  }
  if (options.trace_file) return {};
  if (options.programs_file) return {.runs = program_count};
  return {.duration = seconds_flag("--duration-s", kDefaultDurationS)};
}

bench::Load load_from(const BenchOptions& options) {
  bench::Load load;
  load.pacing = pacing_from(options);
  load.programs = programs_from(options);
  load.extent = extent_from(options, std::ssize(load.programs));
  load.max_connections = in_range("--connections", options.connections, 1, kMostConnections);
  load.reply_timeout = seconds_flag("--reply-timeout-s", options.reply_timeout_s);
  return load;
}

// Returns 0 if every run was ok, else 1.
int run_bench(const BenchOptions& options) {
  const DaemonAddress daemon = require_daemon(options.data_dir);
  require(!options.samples || options.json, "--samples needs --json");
  const bench::Load load = load_from(options);
  raise_descriptor_limit();

  const std::vector<bench::Sample> samples = bench::run_load(load, bench::parse_target(daemon.url, daemon.key));
  const bench::Summary summary = bench::summarise(samples);
  const auto listed = std::span(samples).first(options.samples ? samples.size() : 0);
  fmt::print("{}", options.json ? bench::render_json(summary, load.programs, listed)
                                : bench::render_table(summary, load.programs));
  return summary.ok == summary.sent ? 0 : 1;
}

}  // namespace

Action declare_bench(Flags& flags) {
  auto options = std::make_shared<BenchOptions>();
  flags.add("--rate", &options->rate, "Open loop: runs a second (the default, at 20)");
  flags.add("--poisson", &options->poisson, "Random gaps instead of even ones");
  flags.add("--seed", &options->seed, "The seed of --poisson");
  flags.add("--clients", &options->clients, "Closed loop: clients that each wait for their reply");
  flags.add("--burst", &options->burst, "This many runs at once");
  flags.add("--trace FILE", &options->trace_file, "Open loop: runs at the times of a CSV trace");
  flags.add("--speed", &options->speed, "Replay the trace this many times as fast (1)");
  options->trace.declare_without_sizes(flags);
  flags.add("--duration-s", &options->duration_s, "How long to send for (5)");
  flags.add("--runs", &options->runs, "How many runs to send");
  flags.add("--template", &options->template_name, "The template (python)");
  flags.add("-c", &options->code, "The code (a program that prints 1)");
  flags.add("--expect", &options->expect, "The exact output that -c must give");
  flags.add("--programs", &options->programs_file, "A JSON Lines file of programs to send in turn");
  flags.add("--connections", &options->connections, "The most connections of an open loop (512)");
  flags.add("--reply-timeout-s", &options->reply_timeout_s, "When to give up on a reply (120)");
  flags.add("--json", &options->json, "Print JSON");
  flags.add("--samples", &options->samples, "Add each run to the JSON");
  flags.add_data_dir(options->data_dir);
  return [options] { return run_bench(*options); };
}

}  // namespace sandfleet
