#pragma once

#include <string_view>

// What runs inside sandboxes, carried in the daemon's binary. So there is one file to install, and its folder need not
// be readable by the sandboxes' uid.
namespace sandfleet::guest_files {

[[nodiscard]] std::string_view supervisor();
[[nodiscard]] std::string_view python_module();
[[nodiscard]] std::string_view python_runner();
[[nodiscard]] std::string_view node_runner();
[[nodiscard]] std::string_view bash_runner();
[[nodiscard]] std::string_view python_kernel();
[[nodiscard]] std::string_view python_display();
[[nodiscard]] std::string_view node_kernel();

}  // namespace sandfleet::guest_files
