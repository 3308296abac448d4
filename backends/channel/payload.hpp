#pragma once

#include <span>
#include <string_view>

namespace sandfleet {

struct PayloadFile {
  std::string_view path;
  std::string_view bytes;
  bool is_executable = false;
};

// The files that run inside sandboxes: the guest and its runners. They are embedded in the daemon's binary, so there is
// only one file to install, and its folder need not be readable by the sandboxes' uid.
[[nodiscard]] std::span<const PayloadFile> guest_payload();

}  // namespace sandfleet
