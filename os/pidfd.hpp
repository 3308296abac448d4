#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string>
#include <system_error>

#include "os/files.hpp"

namespace sandfleet {

// Sends SIGKILL. Unlike a pid, a pidfd is never reused for another process, so the call is harmless after the process
// has ended.
inline void kill_through_pidfd(int pidfd) { ::syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, nullptr, 0); }

// Throws std::system_error if the process has ended, after which its pid may be another's.
[[nodiscard]] inline pid_t pid_of(int pidfd) {
  const std::string info = read_file("/proc/self/fdinfo/" + std::to_string(pidfd));
  constexpr std::string_view kLabel = "\nPid:";
  const std::size_t label = info.find(kLabel);
  const pid_t pid = label == std::string::npos ? 0 : std::stoi(info.substr(label + kLabel.size()));
  if (pid <= 0) throw std::system_error(ESRCH, std::generic_category(), "the process has ended");
  return pid;
}

}  // namespace sandfleet
