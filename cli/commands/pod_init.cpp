// `sandfleet pod-init`: runs as a sandbox pod's init container, and writes the guest's files into the pod.
#include <memory>
#include <stdexcept>

#include "backends/kubernetes/pod_files.hpp"
#include "cli/commands/commands.hpp"

namespace sandfleet {

Action declare_pod_init(Flags& flags) {
  auto digest = std::make_shared<std::string>();
  flags.add("DIGEST", digest.get(), "Of the guest that the daemon expects");
  return [digest] {
    if (*digest != pod_files_digest())
      throw std::runtime_error(
          "backends.kubernetes.guest_image is another build of sandfleet than the daemon: its guest has " +
          pod_files_digest() + " as its digest, and not " + *digest);
    write_pod_files();
    return 0;
  };
}

}  // namespace sandfleet
