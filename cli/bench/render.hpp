// A summary as text, for people or for programs.
#pragma once

#include <span>
#include <string>

#include "cli/bench/programs.hpp"
#include "cli/bench/summary.hpp"

namespace sandfleet::bench {

[[nodiscard]] std::string render_table(const Summary& summary, std::span<const Program> programs);

// Any `samples` are listed too, so that a caller can merge several loads.
[[nodiscard]] std::string render_json(const Summary& summary, std::span<const Program> programs,
                                      std::span<const Sample> samples);

}  // namespace sandfleet::bench
