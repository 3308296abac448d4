#include "cli/csv/trace_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "cli/csv/numbers.hpp"
#include "cli/csv/run_counts.hpp"
#include "cli/csv/sheet.hpp"
#include "cli/csv/size_columns.hpp"
#include "cli/csv/stray_rows.hpp"
#include "cli/csv/time_columns.hpp"
#include "cli/csv/time_units.hpp"

namespace sandfleet {
namespace {

using csv::Sheet;

enum TraceColumn : std::uint8_t { time_column, duration_column, date_column, count_column, cpu_column, memory_column };

bool is_unit_or_zone(std::string_view word) { return word == "utc" || csv::time_unit_named(word); }
bool is_memory_unit(std::string_view word) { return csv::memory_unit_named(word).has_value(); }
std::string_view figure_without_unit(std::string_view cell) { return csv::split_unit(cell).figure; }

std::vector<csv::WantedColumn> wanted_columns(const TraceOptions& options) {
  return {
      {.what = "arrival times",
       .flag = "--time-column",
       .chosen = options.time_column,
       .usual_names = {{"arrival_s"},
                       {"arrival", "arrivaltime", "arrivedat"},
                       {"timestamp", "datetime", "ts", "start", "starttime", "startedat", "createdat"},
                       {"time"},
                       {"date"}},
       .may_follow_name = is_unit_or_zone,
       .is_required = true},
      {.what = "durations",
       .flag = "--duration-column",
       .chosen = options.duration_column,
       .usual_names = {{"duration_s"}, {"duration"}, {"elapsed", "elapsedtime"}},
       .may_follow_name = is_unit_or_zone,
       .often_mistyped = "duration"},
      {.what = "dates", .usual_names = {{"date"}}, .may_follow_name = is_unit_or_zone},
      {.what = "counts of runs",
       .flag = "--count-column",
       .chosen = options.count_column,
       .usual_names = {{"runs", "runcount", "numruns", "nruns", "numberofruns", "totalruns"},
                       {"count", "counts"},
                       {"requests", "requestcount", "numrequests", "executions", "executioncount", "invocations",
                        "invocationcount", "calls", "jobs", "sandboxes", "quantity", "qty"}},
       .often_mistyped = "count"},
      {.what = "vCPUs",
       .flag = "--cpu-column",
       .chosen = options.cpu_column,
       .usual_names = {{"vcpus", "vcpu", "vcpucount"},
                       {"cpus", "cpucount", "numcpus", "cores", "cpucores", "cpulimit"},
                       {"cpu", "cpurequest"}},
       .often_mistyped = "vcpus"},
      {.what = "sizes of memory",
       .flag = "--memory-column",
       .chosen = options.memory_column,
       .usual_names = {{"memory", "mem", "ram"}, {"memorysize", "memorylimit", "memlimit"}, {"memoryrequest"}},
       .may_follow_name = is_memory_unit,
       .often_mistyped = "memory"},
  };
}

bool has_any(const std::vector<std::string>& words, std::initializer_list<std::string_view> wanted) {
  return std::ranges::find_first_of(words, wanted) != words.end();
}

// The column that an unusual title may stand for, going by its words.
std::optional<TraceColumn> column_suggested_by(const std::vector<std::string>& words) {
  if (has_any(words, {"vcpu", "vcpus", "cpu", "cpus", "cores"})) return cpu_column;
  if (has_any(words, {"memory", "mem", "ram"})) return memory_column;
  const bool is_bare_figure = words.size() == 1 && has_any(words, {"n", "num", "sum", "total", "value"});
  const bool counts = has_any(words, {"count", "counts", "runs", "requests", "executions", "invocations", "calls",
                                      "jobs", "sandboxes", "quantity", "qty"});
  return is_bare_figure || counts ? std::optional(count_column) : std::nullopt;
}

// "peak_memory_mb", "cpu_ms" and "CPU %" say what a run used, and not what it was given.
bool is_measure_of_use(std::string_view title) {
  const std::vector<std::string> words = csv::words_of(title);
  return title.find('%') != std::string_view::npos || csv::time_unit_named(words.back()) ||
         has_any(words, {"peak", "used", "usage", "avg", "mean", "percent", "pct", "time", "utilization", "rss"});
}

std::string in_hours_or_days(Duration length) {
  const double hours = to_seconds(length) / 3600;
  return hours < 48 ? fmt::format("{:.1f} hours", hours) : fmt::format("{:.0f} days", hours / 24);
}

// The working state of one read_trace call.
class TraceReader {
 public:
  TraceReader(const std::string& path, const TraceOptions& options)
      : options_(options),
        sheet_(
            path,
            {wanted_columns(options), options.notation, figure_without_unit, {options.most_lines, options.progress}}),
        times_(sheet_, *place_of(time_column), place_of(date_column), options.time_unit, options.calendar) {
    if (place_of(time_column) == place_of(duration_column)) {
      refuse_header("one column cannot hold both the arrival times and the durations");
    }
    if (const auto place = place_of(duration_column)) durations_.emplace(sheet_, *place, options.duration_unit);
    if (const auto place = place_of(memory_column)) memory_.emplace(sheet_, *place, options.memory_unit_gib);
    check_unread_columns();
  }

  Trace read() {
    Trace trace = place_of(count_column) ? read_counts() : read_runs();
    trace.has_durations = durations_.has_value();
    if (!trace.span && !options_.has_exact_times) spread_if_rounded(trace.arrivals);
    if (times_.is_dated() || trace.span) {
      for (Trace::Arrival& arrival : trace.arrivals) arrival.at -= start_;
    }
    if (times_.is_dated()) trace.start = WallTime(start_);
    return trace;
  }

 private:
  struct RowTime {
    Duration at{};
    std::size_t line = 0;
  };

  [[nodiscard]] std::optional<std::size_t> place_of(TraceColumn column) const { return sheet_.header().places[column]; }
  [[nodiscard]] std::string title_of(TraceColumn column) const {
    return csv::in_quotes(sheet_.header().titles[*place_of(column)]);
  }
  [[noreturn]] void refuse_header(std::string_view complaint) const {
    sheet_.input().fail_at(sheet_.header().line, complaint);
  }

  Trace read_runs() {
    Trace trace;
    trace.arrivals = read_rows<Trace::Arrival>([&] { return read_run(); }, [](const auto& run) { return run.at; });
    start_ = trace.arrivals.front().at;
    return trace;
  }

  Trace read_counts() {
    const auto read_row = [&] { return csv::CountedRuns{read_run(), csv::count_in(sheet_, *place_of(count_column))}; };
    const auto rows = read_rows<csv::CountedRuns>(read_row, [](const auto& row) { return row.run.at; });
    std::size_t runs = 0;
    for (const csv::CountedRuns& row : rows) runs += row.count;
    if (runs == 0) refuse_header(fmt::format("column {} counts no runs", title_of(count_column)));
    if (runs > options_.most_lines) {
      refuse_header(fmt::format("column {} counts more than the limit of {} runs: use a shorter period",
                                title_of(count_column), options_.most_lines));
    }

    // A log of single runs has exact times, however regular they are.
    const bool has_single_runs = std::ranges::all_of(rows, [](const auto& row) { return row.count == 1; });
    const Duration interval = has_single_runs ? Duration() : csv::counting_interval(rows);
    start_ = rows.front().run.at;
    Trace trace{.arrivals = csv::spread_runs(rows, interval)};
    if (interval > Duration()) trace.span = rows.back().run.at + interval - start_;
    return trace;
  }

  void spread_if_rounded(std::vector<Trace::Arrival>& runs) const {
    const Duration step = csv::rounding_step(runs);
    if (step == Duration()) return;
    csv::spread_within(runs, step);
    note(
        fmt::format("every time is a whole {0}, so each run is placed at random within its {0}: give --exact-times "
                    "if runs that share a time really came at once",
                    step == std::chrono::hours(1) ? "hour" : "minute"));
  }

  // All the rows of data, in order of time.
  template <typename Row>
  std::vector<Row> read_rows(const auto& read_row, const auto& time_of) {
    std::vector<Row> rows;
    bool ends_with_total = false;
    while (sheet_.next()) {
      make_room(rows);
      rows.push_back(read_row());
      if (rows.size() == 1) refuse_rival_date();
      ends_with_total = csv::is_bare_total_label(sheet_.row()[0]);
      if (!ends_with_total) note_time(time_of(rows.back()));
    }
    // A closing "Total" row is no run, although its sums parse like any other row's numbers.
    if (ends_with_total) rows.pop_back();
    if (rows.empty()) refuse_header("there are no rows below the header");
    if (!times_.has_times_of_day()) {
      refuse_header(fmt::format("column {} has only days, and a replay needs the time of day", title_of(time_column)));
    }
    if (!std::ranges::is_sorted(rows, {}, time_of)) std::ranges::stable_sort(rows, {}, time_of);
    if (!options_.keeps_stray_rows) {
      const auto strays = csv::find_stray_rows(rows.size(), [&](std::size_t row) { return time_of(rows[row]); });
      if (strays) refuse_strays(*strays);
    }
    return rows;
  }

  Trace::Arrival read_run() {
    Trace::Arrival run{.at = times_.time()};
    if (durations_) run.duration = durations_->duration();
    if (const auto place = place_of(cpu_column)) run.size.vcpus = csv::vcpus_in(sheet_, *place);
    if (memory_) run.size.memory_gib = memory_->gib();
    return run;
  }

  // Reserves ahead by the file's size. A vector that grows holds its rows twice while it moves them, whereas reserved
  // room that is never used costs no memory.
  void make_room(auto& rows) const {
    constexpr std::size_t kRowsToJudgeBy = 100'000;
    if (rows.size() < std::max(kRowsToJudgeBy, rows.capacity())) return;
    const std::size_t expected = rows.size() * sheet_.input().size() / sheet_.row().bytes_read();
    rows.reserve(std::min(2 * std::max(expected, rows.size()), options_.most_lines));
  }

  // Beside a column of dates, a column of numbers called "time_ms" may as well be how long the run took, so the user
  // must choose.
  void refuse_rival_date() const {
    if (times_.is_dated() || !options_.time_column.empty() || !place_of(date_column)) return;
    if (csv::words_of(sheet_.header().titles[*place_of(time_column)]).front() != "time") return;
    refuse_header(fmt::format("both {} and {} may hold the arrival times: choose with --time-column",
                              title_of(date_column), title_of(time_column)));
  }

  // A title such as "sandbox_memory_mb" may hold a size, and "total_requests" a count. Only the user knows, so ask
  // rather than guess.
  void check_unread_columns() const {
    const csv::Header& header = sheet_.header();
    const std::vector<csv::WantedColumn> wanted = wanted_columns(options_);
    for (std::size_t place = 0; place < header.titles.size(); ++place) {
      const std::optional<TraceColumn> column = column_suggested_by(csv::words_of(header.titles[place]));
      if (!column || place_of(*column) || !wanted[*column].chosen.empty()) continue;
      if (std::ranges::count(header.places, std::optional(place)) > 0) continue;
      const std::string title = csv::in_quotes(header.titles[place]);
      if (*column == count_column || !is_measure_of_use(header.titles[place])) {
        refuse_header(fmt::format("column {0} may hold the {1}: give {2} {0} if it does, or {2} none", title,
                                  wanted[*column].what, wanted[*column].flag));
      }
      note(fmt::format("column {0} is not read: to use it, give {1} {0}", title, wanted[*column].flag));
    }
  }

  void note(const std::string& text) const {
    if (options_.on_note) options_.on_note(text);
  }

  void note_time(Duration at) {
    if (at < earliest_.at) earliest_ = {at, sheet_.row().line()};
    if (at > latest_.at) latest_ = {at, sheet_.row().line()};
  }

  [[noreturn]] void refuse_strays(const csv::StrayRows& strays) const {
    sheet_.input().fail_at(
        (strays.are_early ? earliest_ : latest_).line,
        fmt::format("{} {} {} all the other rows, which would thin out the rate: mend or delete {}, or give "
                    "--keep-stray-rows",
                    strays.count == 1 ? "this row is" : fmt::format("this row and {} more are", strays.count - 1),
                    in_hours_or_days(strays.gap), strays.are_early ? "before" : "after",
                    strays.count == 1 ? "it" : "them"));
  }

  const TraceOptions& options_;
  Sheet sheet_;
  csv::ArrivalColumn times_;
  std::optional<csv::LengthColumn> durations_;
  std::optional<csv::MemoryColumn> memory_;
  RowTime earliest_{.at = Duration::max()};
  RowTime latest_{.at = Duration::min()};
  Duration start_{};  // The time of the first row.
};

}  // namespace

Trace read_trace(const std::string& path, const TraceOptions& options) { return TraceReader(path, options).read(); }

}  // namespace sandfleet
