#include <kainjow/mustache.hpp>
#include <nlohmann/json.hpp>

#include "report/format.hpp"
#include "report/page_files.hpp"
#include "report/render.hpp"
#include "report/text.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;
using kainjow::mustache::list;
using kainjow::mustache::object;

Json json_of(const Axis& axis) {
  return {{"title", axis.title},
          {"isUsd", axis.unit == Unit::usd},
          {"isCount", axis.unit == Unit::count},
          {"isLogarithmic", axis.is_logarithmic},
          {"beginsAtZero", axis.begins_at_zero}};
}

Json json_of(const Chart& chart) {
  Json json{{"isBars", chart.kind == Chart::Kind::stacked_bars},
            {"x", json_of(chart.x)},
            {"y", json_of(chart.y)},
            {"categories", chart.categories},
            {"series", Json::array()},
            {"markers", Json::array()}};
  for (const Series& series : chart.series) {
    Json points = Json::array();
    for (const auto [x, y] : series.points) points.push_back({{"x", x}, {"y", y}});
    json["series"].push_back({{"name", series.name}, {"points", points}});
  }
  for (const auto& [label, at] : chart.markers) json["markers"].push_back({{"label", label}, {"x", at.x}, {"y", at.y}});
  return json;
}

object section(const Chart& chart) {
  const std::string json = json_of(chart).dump(-1, ' ', false, Json::error_handler_t::replace);
  return {{"heading", printable(chart.title)}, {"chart", object{{"json", json}}}};
}

object row_of(const Table& table, const std::vector<Cell>& row, const char* role) {
  list cells;
  for (std::size_t index = 0; index < row.size(); ++index) {
    const Column& column = table.columns[index];
    if (column.title.empty()) continue;
    cells.emplace_back(object{{"text", format_cell(row[index], column.unit)},
                              {"kind", column.unit == Unit::text ? "text" : "number"}});
  }
  return {{"cells", cells}, {"role", role}};
}

object section(const Table& table) {
  std::vector<Cell> titles;
  titles.reserve(table.columns.size());
  for (const Column& column : table.columns) titles.emplace_back(column.title);
  list rows;
  for (const std::vector<Cell>& row : table.rows) {
    rows.emplace_back(row_of(table, row, table.chosen_row == rows.size() ? "chosen" : ""));
  }
  if (!table.total.empty()) rows.emplace_back(row_of(table, table.total, "total"));
  return {{"heading", printable(table.title)}, {"table", object{{"head", row_of(table, titles, "")}, {"rows", rows}}}};
}

object section(const Notes& notes) {
  list items;
  for (const std::string& item : notes.items) items.emplace_back(printable(item));
  return {{"heading", printable(notes.title)}, {"notes", object{{"items", items}}}};
}

bool is_empty(const Chart& chart) { return chart.series.empty(); }
bool is_empty(const Table& table) { return table.columns.empty(); }
bool is_empty(const Notes& notes) { return notes.items.empty(); }

}  // namespace

std::string render_html(const Document& document) {
  list figures;
  for (const Figure& figure : document.figures) {
    const std::string value = format_cell(figure.value, figure.unit);
    if (!value.empty()) figures.emplace_back(object{{"name", figure.title}, {"value", value}});
  }
  list sections;
  const auto add_section = [&](const auto& part) {
    if (!is_empty(part)) sections.emplace_back(section(part));
  };
  for (const auto& each : document.sections) std::visit(add_section, each);

  kainjow::mustache::mustache page{std::string(page_files::page_template())};
  return page.render(object{{"title", printable(document.title)},
                            {"subtitle", printable(document.subtitle)},
                            {"headline", printable(document.headline)},
                            {"figures", figures},
                            {"sections", sections},
                            {"style", std::string(page_files::page_style())},
                            {"chart_library", std::string(page_files::chart_library())},
                            {"chart_script", std::string(page_files::chart_script())}});
}

}  // namespace sandfleet
