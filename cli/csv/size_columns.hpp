// The columns that give a run's size. Each turns the sheet's current row into a value, or throws Fault.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "cli/csv/sheet.hpp"

namespace sandfleet::csv {

// The GiB in one "MiB", "Gi", "bytes" and the like. Memory is sold in powers of two, so a GB is taken as a GiB.
[[nodiscard]] std::optional<double> memory_unit_named(std::string_view name);

// Takes "2", "2 vCPU" and Kubernetes' "500m". Returns 0 for an empty cell.
[[nodiscard]] float vcpus_in(Sheet& sheet, std::size_t column);

// Reads a column of amounts of memory. The unit is the cell's own, or else the flag's, or else that in the column's
// title.
class MemoryColumn {
 public:
  MemoryColumn(Sheet& sheet, std::size_t column, std::optional<double> unit_gib);

  [[nodiscard]] float gib();  // 0 for an empty cell.

 private:
  Sheet& sheet_;
  std::size_t column_;
  std::optional<double> unit_gib_;
};

}  // namespace sandfleet::csv
