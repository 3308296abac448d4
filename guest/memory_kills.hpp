#pragma once

namespace sandfleet {

// The kernel's count of out-of-memory kills in this container or virtual machine. The count need not begin at 0.
// Returns 0 if the sandbox can see no count of its own.
[[nodiscard]] long count_memory_kills();

}  // namespace sandfleet
