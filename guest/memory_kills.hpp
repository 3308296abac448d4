#pragma once

namespace sandfleet {

// The kernel's count of processes killed for want of memory in this container or virtual machine. It need not begin
// at 0, and stays 0 in a sandbox that can see no count of its own.
[[nodiscard]] long count_memory_kills();

}  // namespace sandfleet
