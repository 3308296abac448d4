// Pseudo-signals for a context's interpreter (its kernel), numbered above the real signals. The daemon sends them like
// any signal, and the supervisor handles them itself. They keep their order, and take effect before any input that is
// written later.
#pragma once

namespace sandfleet {

// A cell is about to begin, so the processes that exist now do not belong to it.
inline constexpr int kBeginCell = 0x100;

// SIGINT for the interpreter's main thread alone. A signal for the whole process could stay pending on another thread
// until the next cell has begun. The main thread must handle this one before it can read its next request.
inline constexpr int kInterruptMainThread = 0x101;

// SIGINT for the processes that the latest cell started.
inline constexpr int kInterruptCellProcesses = 0x102;

}  // namespace sandfleet
