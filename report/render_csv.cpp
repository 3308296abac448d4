#include <csv.h>
#include <fmt/core.h>

#include "report/render.hpp"

namespace sandfleet {
namespace {

// Whether a spreadsheet would run the text as a formula, which it does even inside quotes.
bool looks_like_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && std::string_view("=+-@").find(text[first]) != std::string_view::npos;
}

std::string text_field(std::string text) {
  if (looks_like_formula(text)) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

void add_row(std::string& csv, const std::vector<Cell>& row) {
  for (const Cell& cell : row) {
    if (&cell != &row.front()) csv += ',';
    if (const auto* text = std::get_if<std::string>(&cell)) csv += text_field(*text);
    if (const auto* number = std::get_if<double>(&cell)) csv += fmt::format("{:.15G}", *number + 0.0);  // Never -0.
  }
  csv += '\n';
}

}  // namespace

std::string render_csv(const Table& table) {
  std::vector<Cell> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns) names.emplace_back(column.name);
  std::string csv;
  add_row(csv, names);
  for (const std::vector<Cell>& row : table.rows) add_row(csv, row);
  return csv;
}

}  // namespace sandfleet
