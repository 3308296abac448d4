#pragma once

#include <span>
#include <string_view>

namespace sandfleet {

struct PayloadFile {
  std::string_view path;
  std::string_view bytes;
  bool is_executable = false;
};

// What runs inside sandboxes, carried in the daemon's binary. So there is one file to install, and its folder need not
// be readable by the sandboxes' uid.
[[nodiscard]] std::span<const PayloadFile> guest_payload();

}  // namespace sandfleet
