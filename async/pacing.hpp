// Keeps the event loop responsive while much data passes through it.
//
// A coroutine that handles data piece by piece never suspends while the next piece is ready. Plain yielding is not
// enough: a small request would still wait for every such coroutine at each of its own steps. So these coroutines join
// one queue, and the loop resumes one of them each time it polls its sockets:
//
//     if (pacer.is_due_after(piece.size())) co_await next_turn();
#pragma once

#include <cstddef>

#include "async/task.hpp"

namespace sandfleet {

// Resumes the caller after the coroutines that asked earlier. Each gets its own pass of the event loop.
[[nodiscard]] Task<> next_turn();

// Counts the bytes that one coroutine has handled, and says when the coroutine should wait for a turn. A small amount
// of data never waits.
class Pacer {
 public:
  // Counts one piece. Returns true, and restarts the count, if the piece uses up the turn.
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
