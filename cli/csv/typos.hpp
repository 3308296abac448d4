#pragma once

#include <algorithm>
#include <string_view>

#include "cli/csv/characters.hpp"

namespace sandfleet::csv {

// Whether `typed` is `meant` in another case, or with one letter added, dropped or changed, or two swapped. Digits do
// not count, because "team1" and "team2" differ on purpose.
[[nodiscard]] constexpr bool is_typo_of(std::string_view typed, std::string_view meant) {
  if (typed == meant) return false;
  while (!typed.empty() && !meant.empty() && to_lower(typed.front()) == to_lower(meant.front())) {
    typed.remove_prefix(1);
    meant.remove_prefix(1);
  }
  while (!typed.empty() && !meant.empty() && to_lower(typed.back()) == to_lower(meant.back())) {
    typed.remove_suffix(1);
    meant.remove_suffix(1);
  }
  if (std::ranges::any_of(typed, is_digit) || std::ranges::any_of(meant, is_digit)) return false;
  if (typed.size() <= 1 && meant.size() <= 1) return true;
  return typed.size() == 2 && meant.size() == 2 && typed[0] == meant[1] && typed[1] == meant[0];
}

}  // namespace sandfleet::csv
