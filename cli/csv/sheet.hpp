// A user's table, row by row. A value that could be read in two ways is settled by the file's other values.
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

// Not "total_sales", which may be a name in a row of data.
[[nodiscard]] bool is_bare_total_label(std::string_view cell);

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

  // Moves to the next row of data, past totals and repeats of the header. `on_passed` is called at each of those.
  [[nodiscard]] bool next(const std::function<void()>& on_passed = {});

  // All these take the column's place in the row, and throw Fault.
  [[nodiscard]] std::string_view filled_cell(std::size_t column) const;
  [[nodiscard]] std::optional<double> number(std::size_t column, std::string_view figure);  // Finite.
  [[nodiscard]] std::chrono::sys_days day(std::size_t column, const WrittenDate& date);
  [[noreturn]] void refuse(std::size_t column, std::string_view complaint) const;

 private:
  [[nodiscard]] bool is_data() const;
  [[nodiscard]] bool repeats_header() const;
  [[nodiscard]] std::optional<DecimalMark> mark_for(std::size_t column, std::string_view figure);
  [[nodiscard]] DateOrder order_for(std::size_t column, const WrittenDate& date);

  // Shows `is_found` the rows below the current one, up to `last_line`, until it is content.
  void look_ahead(std::size_t last_line, const std::function<bool(const Rows&)>& is_found);

  Options options_;
  Notation notation_;  // As given, or as the file has shown so far.
  Input input_;
  Header header_;
  Rows rows_;
};

}  // namespace sandfleet::csv
