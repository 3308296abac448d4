#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "cli/commands/plan/flags.hpp"
#include "cli/ledgers.hpp"
#include "cli/progress.hpp"
#include "cost_model/traced_workload.hpp"
#include "os/wall_clock.hpp"
#include "report/format.hpp"
#include "store/demand.hpp"

namespace sandfleet {
namespace {

std::string length_of(Duration duration) { return format_number(to_seconds(duration), Unit::seconds); }

// The runs of all the ledgers, from the earliest start that any has.
Demand merged(std::vector<Demand> demands) {
  std::erase_if(demands, [](const Demand& demand) { return demand.trace.arrivals.empty(); });
  if (demands.empty()) return {};
  std::ranges::sort(demands, {}, [](const Demand& demand) { return demand.covered.start; });
  Demand all = std::move(demands.front());
  std::vector<Trace::Arrival>& runs = all.trace.arrivals;
  for (const Demand& other : std::span(demands).subspan(1)) {
    const Duration later_by = other.covered.start - all.covered.start;
    for (const auto [at, duration, size] : other.trace.arrivals) runs.push_back({at + later_by, duration, size});
    std::ranges::inplace_merge(runs, runs.end() - std::ssize(other.trace.arrivals), {}, &Trace::Arrival::at);
    all.covered.end = std::max(all.covered.end, other.covered.end);
  }
  return all;
}

}  // namespace

void PlanWorkFlags::declare(Flags& flags) {
  duration_s_.declare(flags, "The mean time that a run holds its sandbox. It replaces a trace's own");
  runs_per_day_.declare(flags, "The volume. A trace is scaled to it");
  flags.add("--growth SHARE", &growth_, "Growth of the volume each month, such as 10% or 0.1");
  flags.add("--trace FILE", &trace_file_, "Replay a CSV of arrivals, or standard input if FILE is -");
  for_trace_.declare(flags, [this](Flags& group) {
    trace_days_.declare(group, "The days that the trace stands for (from its first arrival to its last)");
    trace_.declare(group);
  });
  flags.add("--from-ledger", &from_ledger_, "Replay the runs in the ledger");
  flags.add("--data-dir DIR", &data_dirs_, "A daemon's data folder. Repeat it to replay several together");
  declare_range(flags, range_);
}

void PlanWorkFlags::check() const {
  if (trace_file_ && from_ledger_) throw std::runtime_error("choose --trace or --from-ledger");
  if (!duration_s_.get() && !trace_file_ && !from_ledger_) {
    throw std::runtime_error("say what to plan for: --duration-s S [--runs-per-day N], --trace FILE or --from-ledger");
  }
  if (!from_ledger_ && (!data_dirs_.empty() || range_.from || range_.to || range_.period || range_.last)) {
    throw std::runtime_error("--data-dir, --from, --to, --period and --last go with --from-ledger");
  }
  if (const auto flag = for_trace_.find_given(); flag && !trace_file_) {
    throw std::runtime_error(*flag + " goes with --trace");
  }
  if (range_.timezone && !trace_file_ && !from_ledger_) {
    throw std::runtime_error("--timezone goes with --trace or --from-ledger");
  }
  if (!runs_per_day_.get() && growth_ && !trace_file_ && !from_ledger_)
    throw std::runtime_error("--growth needs --runs-per-day");
}

std::optional<double> PlanWorkFlags::growth() const {
  if (!growth_) return std::nullopt;
  const std::string_view text = *growth_;
  double number = -1;
  const std::string_view unit(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
  // A bare 10 may mean 10% or 1000%.
  if (number >= 0 && unit.empty() && number < 1) return number;
  if (number >= 0 && unit == "%" && number <= 1000) return number / 100;
  throw std::runtime_error(
      fmt::format("--growth must be from 0% to 1000%, or a share below 1 such as 0.1, not {:?}", text));
}

std::pair<Trace, Duration> PlanWorkFlags::read_file(const Calendar& calendar) const {
  Trace trace = trace_.read(*trace_file_, calendar);
  if (!trace.has_durations && !duration_s_.get()) {
    throw std::runtime_error(*trace_file_ +
                             " has no durations: give --duration-s, or name their column with --duration-column");
  }
  const Duration first = trace.span ? Duration() : trace.arrivals.front().at;
  for (Trace::Arrival& run : trace.arrivals) run.at -= first;
  const Duration span = trace.span.value_or(trace.arrivals.back().at);
  const auto days = trace_days_.get();
  if (days && from_seconds(days->value * 86'400) < span) {
    throw std::runtime_error("--trace-days is less than the trace's own length, which is " + length_of(span));
  }
  return {std::move(trace), days ? from_seconds(days->value * 86'400) : span};
}

std::pair<Trace, Duration> PlanWorkFlags::read_ledgers(RunSizes& sizes, const Calendar& calendar,
                                                       const std::string& template_name) const {
  const WallTime now = wall_clock_now();
  const std::vector<LedgerSnapshot> ledgers = open_ledgers(data_dirs_, now);
  const Period range = parse_spend_request(range_, calendar, now, 0).usage.range;
  const auto size_of = [&](const LedgerRun& run) { return sizes.limits_of(run); };
  std::vector<Demand> demands;
  for (const LedgerSnapshot& ledger : ledgers) {
    Progress progress("Reading " + ledger.path());
    demands.push_back(read_demand(ledger, range, template_name, size_of, [&] { progress.update(0, 0); }));
  }
  Demand demand = merged(std::move(demands));
  if (demand.trace.arrivals.empty()) {
    throw std::runtime_error(
        fmt::format("the ledger has no runs{} to replay: only those within ledger.retention_days are kept one by one",
                    template_name.empty() ? "" : " of template " + template_name));
  }
  return {std::move(demand.trace), demand.covered.length()};
}

void PlanWorkFlags::replay(PlanQuestion& question, RunSizes& sizes, Trace trace, Duration span) const {
  if (const auto given = duration_s_.get()) {
    for (Trace::Arrival& run : trace.arrivals)
      run.duration = std::chrono::round<Duration>(std::chrono::duration<double>(given->value));
  }
  const Duration longest = std::ranges::max(trace.arrivals, {}, &Trace::Arrival::duration).duration;
  if (longest == Duration(0)) throw std::runtime_error("every run's duration is 0: give --duration-s");
  // The arrivals of one batch span next to no time, so the batch is taken to repeat when it is over.
  const auto outlasting = std::ranges::count_if(trace.arrivals, [&](const auto& run) { return run.duration >= span; });
  if (!trace_days_.get() && 2 * outlasting > std::ssize(trace.arrivals)) span = longest;
  if (span < std::chrono::hours(23)) {
    if (!trace_days_.get() && longest > span) span = std::max(span, time_at_peak_concurrency(trace));
    question.caveats.push_back(fmt::format("The runs cover only {}, which is taken to repeat all day and all month.{}",
                                           length_of(span),
                                           trace_file_ ? " If they are a whole day's, give --trace-days 1." : ""));
  }
  const Origin origin{from_ledger_ ? "the ledger" : "the trace"};
  sizes.settle(trace, origin);
  Progress progress("Replaying");
  question.work = traced_workload(trace, span, question.terms,
                                  {.weigh = [&](Trace::Size size) { return sizes.weigh(size); },
                                   .progress = [&](std::size_t done, std::size_t all) { progress.update(done, all); }});
  question.volume_origin = question.duration_origin = origin;
  question.is_duration_sampled = !duration_s_.get();
  question.has_volume = true;
}

void PlanWorkFlags::read(PlanQuestion& question, const Config& config, const PlanTermFlags& term_flags) const {
  check();
  question.growth = growth();
  if (trace_file_ || from_ledger_) {
    const Calendar zoned =
        parse_spend_request({.timezone = range_.timezone}, config.costs.calendar, {}, 0).usage.calendar;
    RunSizes sizes(config, question.terms, term_flags.given_size());
    auto [trace, span] = trace_file_ ? read_file(zoned) : read_ledgers(sizes, zoned, term_flags.template_name());
    replay(question, sizes, std::move(trace), span);
  } else {
    require_fit(question.terms, question.terms.size());
  }
  if (const auto given = duration_s_.get()) {
    question.work.mean_duration_s = given->value;
    question.duration_origin = given->origin;
  }
  if (const auto given = runs_per_day_.get()) {
    question.work.runs_per_day = given->value;
    question.volume_origin = given->origin;
    question.has_volume = true;
  }
  if (!question.work.is_within_limits()) {
    throw std::runtime_error(fmt::format(
        "{} a day of {} each is past the limit of a million at once, or of 100 billion a day",
        counted(question.work.runs_per_day, "run"), format_number(question.work.mean_duration_s, Unit::seconds)));
  }
}

}  // namespace sandfleet
