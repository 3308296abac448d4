#include <algorithm>
#include <ranges>

#include "report/format.hpp"
#include "report/render.hpp"
#include "report/text.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kProseWidth = 100;

std::string paragraph(std::string_view text, std::string_view bullet = "") {
  std::string lines(bullet);
  std::size_t width = 0;
  const std::string shown = printable(text);
  for (const auto letters : std::views::split(shown, ' ')) {
    const std::string_view word(letters.begin(), letters.end());
    if (width > 0 && bullet.size() + width + width_of(word) > kProseWidth) {
      lines += '\n' + std::string(bullet.size(), ' ');
      width = 0;
    }
    lines.append(width > 0 ? " " : "").append(word);
    width += width_of(word) + 1;
  }
  return lines + '\n';
}

void add_column(std::vector<std::string>& lines, const Table& table, std::size_t index) {
  const Column& column = table.columns[index];
  std::vector<std::string> cells{printable(column.title), ""};
  for (const std::vector<Cell>& row : table.rows) cells.push_back(format_cell(row[index], column.unit));
  if (!table.total.empty()) cells.insert(cells.end(), {"", format_cell(table.total[index], column.unit)});
  const std::size_t width = std::ranges::max(cells | std::views::transform(width_of));
  cells[1].assign(width, '-');
  if (!table.total.empty()) cells[cells.size() - 2] = cells[1];

  lines.resize(cells.size());
  for (std::size_t line = 0; line < cells.size(); ++line) {
    const std::string padding(width - width_of(cells[line]), ' ');
    lines[line] += "  " + (column.unit == Unit::text ? cells[line] + padding : padding + cells[line]);
  }
}

std::string section_text(const Table& table) {
  std::vector<std::string> lines;
  for (std::size_t index = 0; index < table.columns.size(); ++index) {
    if (!table.columns[index].title.empty()) add_column(lines, table, index);
  }
  if (table.chosen_row) lines.at(*table.chosen_row + 2).front() = '>';
  std::string text = '\n' + paragraph(table.title);
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string section_text(const Notes& notes) {
  std::string text = '\n' + paragraph(notes.title);
  for (const std::string& item : notes.items) text += paragraph(item, "  - ");
  return notes.items.empty() ? "" : text;
}

std::string section_text(const Chart& /*chart*/) { return ""; }

}  // namespace

std::string render_terminal(const Document& document) {
  std::string text = paragraph(document.title) + paragraph(document.subtitle) + '\n' + paragraph(document.headline);
  if (!document.figures.empty()) text += '\n';
  std::size_t width = 0;
  for (const Figure& figure : document.figures) width = std::max(width, width_of(printable(figure.title)));
  for (const Figure& figure : document.figures) {
    const std::string value = format_cell(figure.value, figure.unit);
    const std::string title = printable(figure.title);
    if (!value.empty()) text += "  " + title + std::string(width + 2 - width_of(title), ' ') + printable(value) + '\n';
  }
  for (const auto& each : document.sections)
    text += std::visit([](const auto& part) { return section_text(part); }, each);
  return text;
}

}  // namespace sandfleet
