#pragma once

#include "async/task.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Starts an image job (protocol/image_job.hpp), and returns the daemon's end of its socket. The job is a process of its
// own, since it reads what strangers have made, and takes minutes. It is reaped from the event loop.
[[nodiscard]] UniqueFd start_image_job(const Executor& executor);

}  // namespace sandfleet
