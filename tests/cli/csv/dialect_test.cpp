#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tests/cli/csv/text_file.hpp"
#include "tests/support/property.hpp"

namespace sandfleet {
namespace {

using test::draw;
using test::trace_in;

std::string one_of(const std::vector<std::string>& choices) {
  return choices[draw(0, static_cast<int>(choices.size()) - 1)];
}

// One way in which a spreadsheet saves a table of three columns.
struct Dialect {
  std::string separator = one_of({",", ";", "\t", "|"});
  std::string newline = one_of({"\n", "\r\n", "\r"});
  std::string mark = separator == ";" ? "," : ".";
  std::string padding = one_of({"", " "});
  std::string ending = one_of({"", separator});
  bool quotes_all = draw(0, 1) == 1;
  int first_column = draw(0, 2);

  [[nodiscard]] std::string number(int thousandths) const {
    return fmt::format("{}{}{:03}", thousandths / 1000, mark, thousandths % 1000);
  }

  [[nodiscard]] std::string cell(const std::string& text) const {
    if (!quotes_all && text.find_first_of(separator + "\"\n") == std::string::npos) return padding + text;
    std::string quoted = "\"";
    for (const char byte : text) quoted.append(byte == '"' ? 2 : 1, byte);
    return quoted + '"';
  }

  [[nodiscard]] std::string row(std::array<std::string, 3> cells) const {
    std::ranges::rotate(cells, cells.begin() + first_column);
    const std::string empty_row = one_of({"", "", newline, separator + separator + newline});
    return empty_row + cell(cells[0]) + separator + cell(cells[1]) + separator + cell(cells[2]) + ending + newline;
  }
};

RC_GTEST_PROP(Dialect, ReadsAsTheCleanTraceDoes, ()) {
  const Dialect dialect;
  std::string clean = "arrival_s,duration_s\n";
  std::string saved = one_of({"", "\ufeff"});
  if (draw(0, 1) == 1) saved += dialect.row({one_of({"Runs, March; all", "2026 \"load\"", "Duration"}), "", ""});
  if (draw(0, 1) == 1) saved += dialect.row({"Date", one_of({"", "March 2026", "2026-03-01"}), ""});
  saved +=
      dialect.row({one_of({"arrival_s", "ARRIVAL_S", "Arrival (s)"}), one_of({"duration_s", "Duration S"}), "Note"});
  for (int left = draw(1, 20); left > 0; --left) {
    const int arrival = draw(0, 2'000'000);
    const int duration = draw(0, 9'000);
    clean += fmt::format("{},{}\n", arrival / 1000.0, duration / 1000.0);
    const std::string note = test::draw_text({"time", ",", ";", "\t", "|", "\"", "\n", "1.5", "é"}, 4);
    saved += dialect.row({dialect.number(arrival), dialect.number(duration), note});
  }
  RC_LOG() << saved;
  RC_ASSERT_FALSE(trace_in(clean).starts_with("line"));
  RC_ASSERT(trace_in(saved) == trace_in(clean));
}

RC_GTEST_PROP(Dialect, AnyRowsAreReadOrRefusedWithALine, ()) {
  const std::string rows = test::draw_text(
      {"1", "000", ",", ";", ".", "-", ":", "/", "e", "\"", "\n", "\r", " ", "ms", "2026-03-01", "T14:30", "\xff"}, 30);
  const std::string outcome = trace_in("arrival_s,duration_s\n" + rows);
  RC_ASSERT(outcome.starts_with("line ") || outcome.find_first_not_of("0123456789.+ -:TZ") == std::string::npos);
}

}  // namespace
}  // namespace sandfleet
