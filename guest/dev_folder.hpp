// What a local sandbox has in /dev.
#pragma once

#include <array>
#include <utility>

namespace sandfleet {

// These are mounts of the host's.
inline constexpr std::array kSandboxDevices{"/dev/tty",  "/dev/null",   "/dev/zero",
                                            "/dev/full", "/dev/random", "/dev/urandom"};

inline constexpr std::array kDevFolders{"/dev/shm", "/dev/pts"};

// Each link's path and target.
inline constexpr std::array kDevLinks{std::pair{"/dev/ptmx", "pts/ptmx"}, std::pair{"/dev/fd", "/proc/self/fd"},
                                      std::pair{"/dev/stdin", "fd/0"}, std::pair{"/dev/stdout", "fd/1"},
                                      std::pair{"/dev/stderr", "fd/2"}};

}  // namespace sandfleet
