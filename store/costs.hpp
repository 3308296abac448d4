#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/time.hpp"

namespace sandfleet {

struct Spend {
  std::int64_t runs = 0;
  Duration starting{};
  Duration idle{};
  Duration busy{};
  Duration stopping{};
  double cost_usd = 0;

  Spend& operator+=(const Spend& other);
};

struct SpendGroup {
  std::string template_name;
  std::string backend;
  Spend spend;
};

// All that the ledger holds, with open intervals counted up to `now`. Blocks, on a read-only connection of its own.
[[nodiscard]] std::vector<SpendGroup> read_spend(const std::string& ledger_path, WallTime now);

}  // namespace sandfleet
