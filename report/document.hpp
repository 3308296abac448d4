// What a report says, apart from how it is shown. The terminal, CSV and HTML forms are all rendered from these types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sandfleet {

// How a number is shown to people. CSV has it unrounded. A `share` is from 0 to 1.
enum class Unit : std::uint8_t { text, count, number, seconds, milliseconds, usd, share };

// Any column may hold text, such as "never". Text may come from a user, so no form may treat it as markup or a formula.
using Cell = std::variant<std::monostate, std::string, double>;

template <typename Value>
[[nodiscard]] Cell cell_of(const std::optional<Value>& value) {
  return value ? Cell(*value) : Cell();
}

struct Column {
  std::string name;   // For CSV: "cost_usd".
  std::string title;  // For people: "Cost". Empty for a column that only CSV has.
  Unit unit = Unit::text;
};

struct Table {
  std::string title;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
  std::vector<Cell> total;                // Empty for none. CSV leaves it out, so that a column can be summed.
  std::optional<std::size_t> chosen_row;  // The row to highlight.
};

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;
  std::vector<Point> points;
};

struct Axis {
  std::string title;
  Unit unit = Unit::number;
  bool is_logarithmic = false;
  bool begins_at_zero = true;
};

// Only HTML shows charts.
struct Chart {
  enum class Kind : std::uint8_t { lines, stacked_bars };

  struct Marker {
    std::string label;  // Such as "You are here".
    Point at;
  };

  std::string title;
  Kind kind = Kind::lines;
  Axis x;
  Axis y;
  std::vector<std::string> categories;  // For bars, whose points' x is an index into this.
  std::vector<Series> series;
  std::vector<Marker> markers;
};

struct Notes {
  std::string title;
  std::vector<std::string> items;
};

// A headline number.
struct Figure {
  std::string title;
  Cell value;
  Unit unit = Unit::number;
};

struct Document {
  std::string title;
  std::string subtitle;
  std::string headline;  // The answer, in a sentence.
  std::vector<Figure> figures;
  std::vector<std::variant<Table, Chart, Notes>> sections;
};

}  // namespace sandfleet
