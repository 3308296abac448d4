#pragma once

#include <cstdint>
#include <functional>

#include "async/byte_stream.hpp"

namespace sandfleet {

enum class SpliceEnd : std::uint8_t { done, source_failed, sink_failed };

// Moves exactly `bytes` from one socket to another inside the kernel, which spares two copies. It calls `on_progress`
// for each piece, and takes turns with other large jobs (async/pacing.hpp).
[[nodiscard]] Task<SpliceEnd> splice_bytes(StreamSocket& source, StreamSocket& sink, std::uint64_t bytes,
                                           const std::function<void()>& on_progress);

}  // namespace sandfleet
