// Reads a user's CSV file as a table, row by row.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/csv/dates.hpp"
#include "cli/csv/header.hpp"
#include "cli/csv/input.hpp"
#include "cli/csv/notation.hpp"
#include "cli/csv/rows.hpp"

namespace sandfleet::csv {

// "Total", "Subtotal", "Grand total (3 days)" and the like.
[[nodiscard]] bool is_total_label(std::string_view cell);

// The same with no further words. That rules out "total_sales", which may be a name in a row of data.
[[nodiscard]] bool is_bare_total_label(std::string_view cell);

// A CSV file below its header, with a current row. A value that could be read in two ways, such as 1,234 or 01/02/2026,
// is settled by the file's other values. read_trace and read_bill each own one while they read a file.
class Sheet {
 public:
  struct Options {
    std::vector<WantedColumn> columns;
    Notation notation;
    std::string_view (*figure_in)(std::string_view cell);  // A cell's number, without any unit or currency.
    Input::Options input;
  };

  Sheet(const std::string& path, Options options);

  [[nodiscard]] const Header& header() const { return header_; }
  [[nodiscard]] const Input& input() const { return input_; }
  [[nodiscard]] const Rows& row() const { return rows_; }

  // The cells of any title or details above the header, each with its line.
  [[nodiscard]] std::vector<std::pair<std::size_t, std::string>> cells_above_header();

  // Moves to the next row of data, past totals and repeats of the header, at each of which `on_passed` is called. False
  // at the end.
  [[nodiscard]] bool next(const std::function<void()>& on_passed = {});

  // These work on a cell of the current row, and may throw Fault.
  [[nodiscard]] std::string_view filled_cell(std::size_t column) const;
  [[nodiscard]] std::optional<double> number(std::size_t column, std::string_view figure);  // Finite.
  [[nodiscard]] std::chrono::sys_days day(std::size_t column, const WrittenDate& date);
  [[noreturn]] void refuse(std::size_t column, std::string_view complaint) const;

 private:
  [[nodiscard]] bool is_data() const;
  [[nodiscard]] bool repeats_header() const;
  [[nodiscard]] std::optional<DecimalMark> mark_for(std::size_t column, std::string_view figure);
  [[nodiscard]] DateOrder order_for(std::size_t column, const WrittenDate& date);

  // Calls `is_found` with the current row and those below it, up to `last_line`, until it returns true.
  void look_ahead(std::size_t last_line, const std::function<bool(const Rows&)>& is_found);

  Options options_;
  Notation notation_;  // As given, or as the file has shown so far.
  Input input_;
  Header header_;
  Rows rows_;
};

}  // namespace sandfleet::csv
