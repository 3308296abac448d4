// Reads a trace from a user's own log. docs/traces.md describes the format.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "cli/csv/notation.hpp"
#include "core/calendar.hpp"
#include "core/trace.hpp"

namespace sandfleet {

struct TraceOptions {
  Calendar calendar;  // For timestamps without an offset.

  // Empty for a column that is found by its usual names. "none" leaves out a column that is not required.
  std::string time_column;
  std::string duration_column;
  std::string count_column;
  std::string cpu_column;
  std::string memory_column;

  // The unit of each column. It overrides a unit in the column's title.
  std::optional<std::chrono::nanoseconds> time_unit;
  std::optional<std::chrono::nanoseconds> duration_unit;
  std::optional<double> memory_unit_gib;

  Notation notation;
  bool keeps_stray_rows = false;         // Otherwise a few rows that are far in time from all the others are refused.
  bool has_exact_times = false;          // Otherwise runs whose times seem rounded are spread out.
  std::size_t most_lines = 100'000'000;  // Also the limit on the runs that the rows may count.

  // Called often with the bytes read so far and the file's size, which is 0 for a pipe.
  std::function<void(std::size_t done, std::size_t total)> progress;

  // Called with a note for the user: that times are taken as rounded, or that a column of CPU or memory is not read as
  // a size.
  std::function<void(const std::string& note)> on_note;
};

// "-" is standard input. The trace has at least one arrival. Throws std::runtime_error, which names the file and line.
[[nodiscard]] Trace read_trace(const std::string& path, const TraceOptions& options);

}  // namespace sandfleet
