#pragma once

#include <cstdint>

namespace sandfleet {

// `automatic` is text on a terminal, and else JSON.
enum class LogFormat : std::uint8_t { automatic, text, json };

// Call it before there are other threads.
void use_log_format(LogFormat format);

}  // namespace sandfleet
