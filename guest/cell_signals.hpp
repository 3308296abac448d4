// Numbers beyond those of real signals. The daemon sends them to a context's process as it would a signal, and the
// supervisor acts on them itself. They keep their order, and take effect before any input that is written later.
#pragma once

namespace sandfleet {

// A cell is about to begin, so the processes that run now are not its own.
inline constexpr int kBeginCell = 0x100;

// SIGINT for the kernel's main thread alone. A signal for the whole process could wait on any thread until the next
// cell has begun; the main thread must take this one before it can read its next request.
inline constexpr int kInterruptMainThread = 0x101;

// SIGINT for the processes that the latest cell started.
inline constexpr int kInterruptCellProcesses = 0x102;

}  // namespace sandfleet
