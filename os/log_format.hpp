#pragma once

#include <cstdint>

namespace sandfleet {

// `automatic` means text on a terminal, and JSON otherwise.
enum class LogFormat : std::uint8_t { automatic, text, json };

// Must be called before any other thread starts.
void use_log_format(LogFormat format);

}  // namespace sandfleet
