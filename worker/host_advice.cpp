#include "worker/host_advice.hpp"

#include <fmt/core.h>

#include <fstream>

namespace sandfleet {

std::string host_advice() {
  const struct {
    const char* file;
    int forbidding;
    const char* remedy;
  } settings[] = {
      {"kernel/apparmor_restrict_unprivileged_userns", 1, "kernel.apparmor_restrict_unprivileged_userns=0"},
      {"kernel/unprivileged_userns_clone", 0, "kernel.unprivileged_userns_clone=1"},
      {"user/max_user_namespaces", 0, "user.max_user_namespaces=65536"},
  };
  for (const auto& [file, forbidding, remedy] : settings) {
    int value = 0;
    if (std::ifstream(std::string("/proc/sys/") + file) >> value && value == forbidding) {
      return fmt::format(
          "This host restricts user namespaces. Allow them with `sudo sysctl {}`, and add that setting to a file in "
          "/etc/sysctl.d to keep it",
          remedy);
    }
  }
  return "sandfleet needs Linux 5.11 or later, bubblewrap, and user namespaces for ordinary users. A container "
         "usually forbids those: run it on the host, or in a privileged container";
}

}  // namespace sandfleet
