#include "cli/csv/size_columns.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "cli/csv/numbers.hpp"
#include "core/bytes.hpp"

namespace sandfleet::csv {
namespace {

bool is_cpu_unit(std::string_view name) {
  return std::ranges::any_of(std::array{"vcpu", "vcpus", "cpu", "cpus", "core", "cores"},
                             [&](std::string_view each) { return same_letters(each, name); });
}

}  // namespace

std::optional<double> memory_unit_named(std::string_view name) {
  struct MemoryUnitNames {
    std::int64_t bytes;
    std::array<std::string_view, 5> names;
  };
  static constexpr MemoryUnitNames kUnits[] = {
      {kGiB, {"gib", "gb", "gi", "g", "gigabytes"}},
      {kMiB, {"mib", "mb", "mi", "m", "megabytes"}},
      {kKiB, {"kib", "kb", "ki", "k", "kilobytes"}},
      {1, {"b", "byte", "bytes"}},
  };
  if (name.empty()) return std::nullopt;
  for (const auto& [bytes, names] : kUnits) {
    if (std::ranges::any_of(names, [&](std::string_view each) { return same_letters(each, name); })) {
      return static_cast<double>(bytes) / kGiB;
    }
  }
  return std::nullopt;
}

float vcpus_in(Sheet& sheet, std::size_t column) {
  const std::string_view cell = sheet.row()[column];
  if (cell.empty()) return 0;
  const auto [figure, unit] = split_unit(cell);
  const std::optional<double> count = sheet.number(column, figure);
  if (!count || !(unit.empty() || unit == "m" || is_cpu_unit(unit))) {
    sheet.refuse(column, "is not a number of vCPUs: if the column means something else, give --cpu-column none");
  }
  const double vcpus = unit == "m" ? *count / 1000 : *count;
  if (vcpus < 0.001 || vcpus > 1024) {
    sheet.refuse(column,
                 "is not from 0.001 to 1,024 vCPUs: if the column means something else, give --cpu-column none");
  }
  return static_cast<float>(vcpus);
}

MemoryColumn::MemoryColumn(Sheet& sheet, std::size_t column, std::optional<double> unit_gib)
    : sheet_(sheet), column_(column), unit_gib_(unit_gib) {
  const std::vector<std::string> words = words_of(sheet.header().titles[column]);
  if (!unit_gib_ && !words.empty()) unit_gib_ = memory_unit_named(words.back());
}

float MemoryColumn::gib() {
  const std::string_view cell = sheet_.row()[column_];
  if (cell.empty()) return 0;
  const auto [figure, unit] = split_unit(cell);
  const std::optional<double> count = sheet_.number(column_, figure);
  const std::optional<double> unit_gib = unit.empty() ? unit_gib_ : memory_unit_named(unit);
  if (!count || (!unit.empty() && !unit_gib)) {
    sheet_.refuse(column_, "is not an amount of memory: if the column means something else, give --memory-column none");
  }
  if (!unit_gib) sheet_.refuse(column_, "has no unit: give --memory-unit MiB or GiB, or call it memory_mib");
  const double gib = *count * *unit_gib;
  if (gib < 1.0 / 1024 || gib > 16'384) {
    sheet_.refuse(column_, "is not from 1 MiB to 16 TiB: give the right unit with --memory-unit");
  }
  return static_cast<float>(gib);
}

}  // namespace sandfleet::csv
