#include "worker/protocol/protocol.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "os/error.hpp"

namespace sandfleet::protocol {

const char* release() { return SANDFLEET_VERSION; }

const std::string& build_id() {
  static const std::string id = [] {
    struct stat program{};
    checked(::stat("/proc/self/exe", &program), "/proc/self/exe");
    return fmt::format("{}-{}.{}", program.st_size, program.st_mtim.tv_sec, program.st_mtim.tv_nsec);
  }();
  return id;
}

}  // namespace sandfleet::protocol
