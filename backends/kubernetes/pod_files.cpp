// ccache:disable
#include "backends/kubernetes/pod_files.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "backends/channel/payload.hpp"
#include "backends/channel/syscall_filters.hpp"
#include "core/digest.hpp"
#include "guest/layout.hpp"
#include "os/embed.hpp"
#include "os/files.hpp"

namespace sandfleet::embedded {
std::string_view pod_guest();
}  // namespace sandfleet::embedded

SANDFLEET_EMBED(sandfleet::embedded, pod_guest, "sandfleet_pod_guest")

namespace sandfleet {
namespace {

std::vector<PayloadFile> pod_payload() {
  std::vector<PayloadFile> files(guest_payload().begin(), guest_payload().end());
  *std::ranges::find(files, layout::kGuest, &PayloadFile::path) = {layout::kPodGuest, embedded::pod_guest(), true};
  return files;
}

}  // namespace

const std::string& pod_files_digest() {
  static const std::string digest = [] {
    std::string sums;
    for (const PayloadFile& file : pod_payload()) sums += sha256(file.bytes);
    return sha256(sums).substr(0, 16);
  }();
  return digest;
}

void write_pod_files() {
  for (const auto& [path, bytes, is_executable] : pod_payload())
    write_file(std::string(path), bytes, is_executable ? 0555 : 0444);
  write_file(layout::kSandboxFilter, sandbox_filter(), 0444);
  write_file(layout::kLoopbackFilter, pod_filter(/*has_loopback=*/true), 0444);
  write_file(layout::kNoSocketsFilter, pod_filter(/*has_loopback=*/false), 0444);
  // The kubelet would make these folders as root, and Git refuses to work in a folder that another user owns.
  for (const char* name : {"work", "tmp", "shm"})
    std::filesystem::create_directory(std::filesystem::path(kScratchVolume) / name);
}

}  // namespace sandfleet
