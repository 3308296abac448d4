// The flags that say how to read a user's CSV file.
#pragma once

#include <string>

#include "cli/command_line.hpp"
#include "core/calendar.hpp"
#include "core/trace.hpp"
#include "csv/notation.hpp"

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

class TraceFlags {
 public:
  // --time-column, --duration-column, --time-unit, --duration-unit, and those of NotationFlags.
  void declare(Flags& flags);

  // "-" is standard input. `calendar` places timestamps without an offset. Long work shows progress on standard error.
  [[nodiscard]] Trace read(const std::string& path, const Calendar& calendar) const;

 private:
  std::string time_column_;
  std::string duration_column_;
  std::string time_unit_;
  std::string duration_unit_;
  NotationFlags notation_;
};

}  // namespace sandfleet
