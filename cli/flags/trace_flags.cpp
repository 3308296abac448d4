#include "cli/flags/trace_flags.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>

#include "cli/csv/size_columns.hpp"
#include "cli/csv/time_units.hpp"
#include "cli/csv/trace_reader.hpp"
#include "cli/progress.hpp"

namespace sandfleet {
namespace {

std::optional<std::chrono::nanoseconds> unit_flag(const char* flag, const std::string& value) {
  if (value.empty()) return std::nullopt;
  if (const auto unit = csv::time_unit_named(value)) return unit;
  throw std::runtime_error(fmt::format("{} must be ns, us, ms, s, min, h or d, not \"{}\"", flag, value));
}

std::optional<double> memory_unit_flag(const std::string& value) {
  if (value.empty()) return std::nullopt;
  if (const auto unit = csv::memory_unit_named(value)) return unit;
  throw std::runtime_error(fmt::format("--memory-unit must be bytes, KiB, MiB or GiB, not \"{}\"", value));
}

}  // namespace

void NotationFlags::declare(Flags& flags) {
  flags.add("--date-order dmy|mdy", &date_order_, "How to read 01/02/2026, if the file does not show it");
  flags.add("--decimal-mark point|comma", &decimal_mark_, "How to read 1,234, if the file does not show it");
}

Notation NotationFlags::notation() const {
  Notation notation;
  if (date_order_ == "dmy") notation.date_order = DateOrder::day_first;
  if (date_order_ == "mdy") notation.date_order = DateOrder::month_first;
  if (!date_order_.empty() && !notation.date_order) {
    throw std::runtime_error(fmt::format("--date-order must be dmy or mdy, not \"{}\"", date_order_));
  }
  if (decimal_mark_ == "point" || decimal_mark_ == ".") notation.decimal_mark = DecimalMark::point;
  if (decimal_mark_ == "comma" || decimal_mark_ == ",") notation.decimal_mark = DecimalMark::comma;
  if (!decimal_mark_.empty() && !notation.decimal_mark) {
    throw std::runtime_error(fmt::format("--decimal-mark must be point or comma, not \"{}\"", decimal_mark_));
  }
  return notation;
}

void TraceFlags::declare(Flags& flags) {
  declare_without_sizes(flags);
  cpu_column_.clear();
  memory_column_.clear();
  flags.add("--cpu-column NAME", &cpu_column_, "The trace's column of each run's vCPUs (vcpus), or none");
  flags.add("--memory-column NAME", &memory_column_, "The trace's column of each run's memory (memory_gib), or none");
  flags.add("--memory-unit UNIT", &memory_unit_, "The unit of memory, if its column's name has none: MiB or GiB");
}

void TraceFlags::declare_without_sizes(Flags& flags) {
  flags.add("--time-column NAME", &time_column_, "The trace's column of arrival times (arrival_s or timestamp)");
  flags.add("--duration-column NAME", &duration_column_, "The trace's column of durations (duration_s)");
  flags.add("--count-column NAME", &count_column_, "The trace's column of the runs in each row (count), or none");
  flags.add("--time-unit UNIT", &time_unit_, "The unit of times that are numbers: ns, us, ms, s, min, h or d");
  flags.add("--duration-unit UNIT", &duration_unit_, "The unit of durations, if their column's name has none");
  flags.add("--keep-stray-rows", &keeps_stray_rows_, "Accept a few rows that are far in time from all the others");
  flags.add("--exact-times", &has_exact_times_, "Runs that share a whole minute or hour really came at once");
  notation_.declare(flags);
}

Trace TraceFlags::read(const std::string& path, const Calendar& calendar) const {
  Progress progress(path == "-" ? "Reading the trace" : "Reading " + std::filesystem::path(path).filename().string());
  const TraceOptions options{
      .calendar = calendar,
      .time_column = time_column_,
      .duration_column = duration_column_,
      .count_column = count_column_,
      .cpu_column = cpu_column_,
      .memory_column = memory_column_,
      .time_unit = unit_flag("--time-unit", time_unit_),
      .duration_unit = unit_flag("--duration-unit", duration_unit_),
      .memory_unit_gib = memory_unit_flag(memory_unit_),
      .notation = notation_.notation(),
      .keeps_stray_rows = keeps_stray_rows_,
      .has_exact_times = has_exact_times_,
      .progress = [&](std::size_t done, std::size_t total) { progress.update(done, total); },
      .on_note = [&](const std::string& note) { fmt::print(stderr, "sandfleet: {}: {}\n", path, note); },
  };
  return read_trace(path, options);
}

}  // namespace sandfleet
