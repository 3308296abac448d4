// Reads the numbers that people give to flags, for every command.
#pragma once

#include <string_view>

namespace sandfleet {

// Takes thousands marks, a decimal comma, k and M, and the units that the flag's name calls for: `2m` for --duration-s,
// `$2000` for --ops-usd-per-month, `512MiB` for --memory-gib and `99%` for --hit-target. The result is in the flag's
// own unit. Throws std::runtime_error, which says what to write, if the text is no such number or has two readings.
[[nodiscard]] double read_flag_number(std::string_view flag, std::string_view text, bool must_be_whole = false);

}  // namespace sandfleet
