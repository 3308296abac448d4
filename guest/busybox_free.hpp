// BusyBox's `free` asks sysinfo, which knows only the host's memory. In a sandbox whose `free` is BusyBox's, as on
// Alpine, a script that reads /proc/meminfo takes its place.
#pragma once

#include <sys/stat.h>

#include <array>

namespace sandfleet {

inline constexpr const char* kOwnFree = "/sandfleet/free";
inline constexpr std::array kPlacesOfFree{"/bin/free", "/usr/bin/free"};

// Whether `path` is a hard or a symbolic link to BusyBox.
[[nodiscard]] inline bool is_busybox(const char* path) {
  struct stat busybox{};
  struct stat file{};
  return ::stat("/bin/busybox", &busybox) == 0 && ::stat(path, &file) == 0 && file.st_dev == busybox.st_dev &&
         file.st_ino == busybox.st_ino;
}

}  // namespace sandfleet
