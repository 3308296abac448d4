#include "guest/memory_kills.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "os/files.hpp"

namespace sandfleet {
namespace {

std::optional<long> kills_in(const char* path) {
  constexpr std::string_view kCount = "\noom_kill ";
  if (::access(path, R_OK) != 0) return std::nullopt;
  const std::string text = read_file(path);
  const std::size_t at = text.find(kCount);
  if (at == std::string::npos) return std::nullopt;
  return std::strtol(&text[at + kCount.size()], nullptr, 10);
}

// True in a virtual machine, and false in a container, whose neighbours share its kernel.
bool has_own_kernel() {
  constexpr ino_t kFirstPidNamespace = 0xEFFF'FFFC;  // The kernel's PROC_PID_INIT_INO.
  struct stat status{};
  return ::stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == kFirstPidNamespace;
}

}  // namespace

long count_memory_kills() {
  if (has_own_kernel()) return kills_in("/proc/vmstat").value_or(0);
  for (const char* path : {"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"}) {
    if (const std::optional<long> kills = kills_in(path)) return *kills;
  }
  return 0;
}

}  // namespace sandfleet
