// Moves CPU work that grows with a client's or a guest's input, such as parsing and validation, off the event loop.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "async/task.hpp"

namespace sandfleet {

// A job's weight estimates its cost, as the number of bytes of plain JSON that would take as long to parse or write. Up
// to this weight, a job takes little longer than handing it to another thread and back.
inline constexpr std::size_t kHeaviestInlineJob = 32'768;

// Runs a light job at once, and a heavier one on threads that tenants share fairly and that nothing else uses. The job
// may refer to the caller's locals, but not to what other coroutines change. Its exception reaches the caller.
[[nodiscard]] Task<> offload(std::string tenant, std::size_t weight, std::function<void()> job);

}  // namespace sandfleet
