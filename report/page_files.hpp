#pragma once

#include <string_view>

// The parts of an HTML report, built into the program.
namespace sandfleet::page_files {

[[nodiscard]] std::string_view page_template();
[[nodiscard]] std::string_view page_style();
[[nodiscard]] std::string_view chart_library();
[[nodiscard]] std::string_view chart_script();

}  // namespace sandfleet::page_files
