// The flags that say how to read a user's CSV file.
#pragma once

#include <string>

#include "cli/csv/notation.hpp"
#include "cli/flags/command_line.hpp"
#include "core/calendar.hpp"
#include "core/trace.hpp"

namespace sandfleet {

// --date-order and --decimal-mark. The readers' messages name them, so a command that reads a bill declares them too.
class NotationFlags {
 public:
  void declare(Flags& flags);

  // Throws if a flag has a value that it does not take.
  [[nodiscard]] Notation notation() const;

 private:
  std::string date_order_;
  std::string decimal_mark_;
};

// The flags that say how to read a trace, for `plan`, `simulate` and `bench`. The command's options own them.
class TraceFlags {
 public:
  // The flags that name the trace's columns and their units, and those of NotationFlags.
  void declare(Flags& flags);

  // For a command that has no use for the runs' sizes: their columns are not read, and their flags are not declared.
  void declare_without_sizes(Flags& flags);

  // "-" is standard input. `calendar` places timestamps without an offset. Long work shows progress on standard error.
  [[nodiscard]] Trace read(const std::string& path, const Calendar& calendar) const;

 private:
  std::string time_column_;
  std::string duration_column_;
  std::string count_column_;
  std::string cpu_column_ = "none";
  std::string memory_column_ = "none";
  std::string time_unit_;
  std::string duration_unit_;
  std::string memory_unit_;
  bool keeps_stray_rows_ = false;
  bool has_exact_times_ = false;
  NotationFlags notation_;
};

}  // namespace sandfleet
