#pragma once

#include <string_view>

// The dashboard's own parts, built into the program.
namespace sandfleet::dashboard_files {

[[nodiscard]] std::string_view dashboard_page();
[[nodiscard]] std::string_view dashboard_style();
[[nodiscard]] std::string_view dashboard_script();

}  // namespace sandfleet::dashboard_files
