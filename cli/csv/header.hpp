// Finds a file's separator, its header among whatever stands above the data, and the columns that a reader wants.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/csv/input.hpp"

namespace sandfleet::csv {

// Splits a title into lower-case words: "Duration (ms)", "duration_ms" and "durationMs" give the same two.
[[nodiscard]] std::vector<std::string> words_of(std::string_view title);

// A column that a reader wants, and how to recognise it.
struct WantedColumn {
  const char* what;  // For messages: "arrival times".
  // The flag that names the column. Without a flag, a column that the file has twice is left out.
  const char* flag = nullptr;
  std::string chosen;  // The flag's value, which replaces the usual names. "none" is no column.

  // Lists of names, the likeliest first. If two columns match the same list, the user must choose.
  std::vector<std::vector<std::string_view>> usual_names;

  bool (*may_follow_name)(std::string_view word) = nullptr;  // Accepts a last word in the title, such as a unit.
  bool is_required = false;
  std::string_view often_mistyped;  // If the column is missing, a title with a typo of this word is refused.
};

struct Header {
  char separator = ',';
  std::size_t line = 0;
  std::vector<std::string> titles;
  std::vector<std::optional<std::size_t>> places;  // The index of each wanted column, if the file has it.
};

// The first wanted column must be a required one. Throws Fault.
[[nodiscard]] Header find_header(Input& input, std::span<const WantedColumn> wanted);

}  // namespace sandfleet::csv
