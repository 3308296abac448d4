// `sandfleet simulate`: replays a trace through the pools' sizing, beside fixed pools.
#include <memory>

#include "cli/commands/commands.hpp"
#include "cli/flags/flag_range.hpp"
#include "cli/flags/trace_flags.hpp"
#include "cli/ledgers.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "daemon/config/config.hpp"
#include "daemon/data_folder.hpp"
#include "report/sizing/page.hpp"

namespace sandfleet {
namespace {

// The sizer decides in every second, so the work grows with the span as well as with the runs.
constexpr Duration kLongestSpan = std::chrono::days(366);
constexpr SandboxSize kUsualCloudSandbox{.vcpus = 2, .memory_gib = 0.5};

// The flags as given. docs/pools.md describes them.
struct SimulateOptions {
  std::string trace_file;
  double cold_start_s = 2;
  double hit_target = kDefaultHitTarget;
  std::optional<int> fixed;
  std::optional<int> warm_min;
  std::optional<int> warm_max;
  std::optional<double> creates_per_s;
  std::optional<double> idle_usd_per_month;
  std::string config_file;
  TraceFlags trace;
  OutputOptions output;
};

SizingQuestion question_from(const SimulateOptions& options) {
  if (options.trace_file.empty()) throw std::runtime_error("name a trace: sandfleet simulate TRACE.csv");
  if (options.fixed && (options.warm_min || options.warm_max)) {
    throw std::runtime_error("--fixed is the size, so it takes neither --warm-min nor --warm-max");
  }
  const Config config = load_config(options.config_file, DataFolder("").templates_path());
  SizingQuestion question;
  const std::chrono::duration<double> start(in_range("--cold-start-s", options.cold_start_s, 0.001, 3600.0));
  question.rules.time = std::chrono::round<Duration>(start);
  if (options.creates_per_s)
    question.rules.per_second = in_range("--creates-per-s", *options.creates_per_s, 0.001, 1e6);
  question.goal.warm_max = in_range("--warm-max", options.warm_max.value_or(kMostWarm), 0, kMostWarm);
  question.goal.warm_min = in_range("--warm-min", options.warm_min.value_or(0), 0, question.goal.warm_max);
  question.goal.hit_target = in_range("--hit-target", options.hit_target, kLeastHitTarget, kMostHitTarget);
  if (options.fixed) question.fixed_size = in_range("--fixed", *options.fixed, 0, kMostWarm);
  question.idle_usd_per_second =
      options.idle_usd_per_month
          ? in_range("--idle-usd-per-month", *options.idle_usd_per_month, 1e-6, 1e6) / to_seconds(kPriceMonth)
          : config.prices.clouds.front().usd_per_second(kUsualCloudSandbox);
  question.trace = options.trace.read(options.trace_file, config.costs.calendar);
  if (question.span() > kLongestSpan) {
    throw std::runtime_error(fmt::format("{}: its last run is {:.0f} days from its start, and the limit is 366",
                                         options.trace_file, to_seconds(question.span()) / 86'400));
  }
  return question;
}

void simulate(const SimulateOptions& options) {
  options.output.check();
  const SizingQuestion question = question_from(options);
  const SizingComparison comparison = [&] {
    Progress progress("Simulating");
    return compare_pools(question,
                         [&](Duration reached) { progress.update(reached.count(), question.span().count()); });
  }();
  options.output.write({.document = [&] { return sizing_document(question, comparison); },
                        .json = [&] { return sizing_json(question, comparison); },
                        .csv = [&] { return pools_table(question, comparison); }});
}

}  // namespace

Action declare_simulate(Flags& flags) {
  auto options = std::make_shared<SimulateOptions>();
  flags.add("TRACE,--trace", &options->trace_file, "A CSV file of arrival times, or - for standard input");
  flags.add("--cold-start-s", &options->cold_start_s, "How long a sandbox takes to start (2)");
  flags.add("--hit-target", &options->hit_target, "The share of runs that are to find a warm sandbox (0.99)");
  flags.add("--fixed", &options->fixed, "Replay a pool of this size instead of the adaptive one");
  flags.add("--warm-min", &options->warm_min, "The adaptive pool's least size (0)");
  flags.add("--warm-max", &options->warm_max, "Its greatest size (100000)");
  flags.add("--creates-per-s", &options->creates_per_s, "A provider's limit on creations (none)");
  flags.add("--idle-usd-per-month", &options->idle_usd_per_month, "The price of one unused sandbox (E2B's)");
  options->trace.declare_without_sizes(flags);
  flags.add_config(options->config_file);
  options->output.declare(flags, /*has_charges=*/false);
  return [options] { return analyse([&] { simulate(*options); }); };
}

}  // namespace sandfleet
