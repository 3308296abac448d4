#pragma once

#include <string_view>

#include "async/pacing.hpp"
#include "backends/backend.hpp"

namespace sandfleet {

// As `Process::write_input`, for input so large that copying it in one step would hold up the event loop. Nothing else
// may write to the process meanwhile.
inline Task<> write_input_in_turns(Process& process, std::string_view bytes) {
  constexpr std::size_t kSliceBytes = 262'144;
  for (; bytes.size() > kSliceBytes; bytes.remove_prefix(kSliceBytes)) {
    process.write_input(bytes.substr(0, kSliceBytes));
    co_await next_turn();
  }
  process.write_input(bytes);
}

}  // namespace sandfleet
