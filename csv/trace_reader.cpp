#include "csv/trace_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "csv/sheet.hpp"
#include "csv/time_columns.hpp"
#include "csv/time_units.hpp"

namespace sandfleet {
namespace {

using csv::Sheet;

enum TraceColumn : std::uint8_t { time_column, duration_column, date_column };

bool is_unit_or_zone(std::string_view word) { return word == "utc" || csv::time_unit_named(word); }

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
       .may_follow_name = is_unit_or_zone},
      {.what = "dates", .usual_names = {{"date"}}, .may_follow_name = is_unit_or_zone},
  };
}

// A vector that doubles holds its rows twice while it moves them, whereas room that is never used costs no memory.
void make_room(std::vector<Trace::Arrival>& arrivals, const Sheet& sheet, std::size_t most_rows) {
  constexpr std::size_t kRowsToJudgeBy = 100'000;
  if (arrivals.size() < std::max(kRowsToJudgeBy, arrivals.capacity())) return;
  const std::size_t expected = arrivals.size() * sheet.input().size() / sheet.row().bytes_read();
  arrivals.reserve(std::min(2 * std::max(expected, arrivals.size()), most_rows));
}

// Beside a date, a number called "time_ms" is as likely how long the run took.
void refuse_rival_date(const Sheet& sheet) {
  const csv::Header& header = sheet.header();
  const std::string& title = header.titles[*header.places[time_column]];
  const auto date = header.places[date_column];
  if (!date || csv::words_of(title).front() != "time") return;
  sheet.input().fail_at(header.line, fmt::format("both {} and {} may hold the arrival times: choose with --time-column",
                                                 csv::in_quotes(header.titles[*date]), csv::in_quotes(title)));
}

void start_at_first_arrival(Trace& trace) {
  const Duration first = trace.arrivals.front().at;
  trace.start = WallTime(first);
  for (Trace::Arrival& arrival : trace.arrivals) arrival.at -= first;
}

}  // namespace

Trace read_trace(const std::string& path, const TraceOptions& options) {
  Sheet sheet(
      path,
      {wanted_columns(options), options.notation, csv::without_time_unit, {options.most_lines, options.progress}});
  const csv::Header& header = sheet.header();
  if (header.places[time_column] == header.places[duration_column]) {
    sheet.input().fail_at(header.line, "one column cannot hold both the arrival times and the durations");
  }
  csv::ArrivalColumn times(sheet, *header.places[time_column], header.places[date_column], options.time_unit,
                           options.calendar);
  std::optional<csv::LengthColumn> durations;
  if (const auto place = header.places[duration_column]) durations.emplace(sheet, *place, options.duration_unit);

  Trace trace{.has_durations = durations.has_value()};
  bool ends_with_total = false;
  while (sheet.next()) {
    make_room(trace.arrivals, sheet, options.most_lines);
    trace.arrivals.push_back({times.time(), durations ? durations->duration() : Duration()});
    if (trace.arrivals.size() == 1 && !times.is_dated() && options.time_column.empty()) refuse_rival_date(sheet);
    ends_with_total = csv::is_bare_total_label(sheet.row()[0]);
  }
  if (ends_with_total) trace.arrivals.pop_back();  // Its sums look like any other row's numbers.
  if (trace.arrivals.empty()) sheet.input().fail_at(header.line, "there are no rows below the header");
  if (!times.has_times_of_day()) {
    sheet.input().fail_at(header.line, fmt::format("column {} has only days, and a replay needs the time of day",
                                                   csv::in_quotes(header.titles[*header.places[time_column]])));
  }

  if (!std::ranges::is_sorted(trace.arrivals, {}, &Trace::Arrival::at)) {
    std::ranges::stable_sort(trace.arrivals, [](const auto& one, const auto& other) { return one.at < other.at; });
  }
  if (times.is_dated()) start_at_first_arrival(trace);
  return trace;
}

}  // namespace sandfleet
