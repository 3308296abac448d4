#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace sandfleet {

// Sends SIGKILL. Unlike a pid, a pidfd is never reused for another process, so the call is harmless after the process
// has ended.
inline void kill_through_pidfd(int pidfd) { ::syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, nullptr, 0); }

}  // namespace sandfleet
