// Keeps the event loop responsive while much data passes through it.
//
// A coroutine that handles data piece by piece never suspends while the next piece is ready. And even if each of many
// such coroutines yielded, a small request would wait for all of them at every one of its steps. So they queue, and
// the loop serves one of them for each time that it looks at its sockets:
//
//     if (pacer.is_due_after(piece.size())) co_await next_turn();
#pragma once

#include <cstddef>

#include "async/task.hpp"

namespace sandfleet {

// Resumes the caller after the coroutines that asked before it, each in a pass of the event loop of its own.
[[nodiscard]] Task<> next_turn();

// Counts what one coroutine has handled, and tells it when to wait for a turn. Little data never has to.
class Pacer {
 public:
  // Counts one piece. True if that uses up a turn, and the count then starts again.
  [[nodiscard]] bool is_due_after(std::size_t bytes) {
    handled_ += kBytesPerPiece + bytes;
    if (handled_ < kBytesPerTurn) return false;
    handled_ = 0;
    return true;
  }

 private:
  static constexpr std::size_t kBytesPerTurn = 32'768;
  static constexpr std::size_t kBytesPerPiece = 1024;  // Even an empty piece takes some time to handle.

  std::size_t handled_ = 0;
};

}  // namespace sandfleet
