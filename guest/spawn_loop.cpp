#include "guest/spawn_loop.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "guest/layout.hpp"
#include "guest/spawn_sandbox.hpp"

namespace sandfleet {
namespace {

[[noreturn]] void fail(const char* doing) {
  std::perror(doing);
  ::_exit(1);
}

sock_fprog load_filter(std::span<sock_filter> storage) {
  const UniqueFd file(::open(layout::kSandboxFilter, O_RDONLY | O_CLOEXEC));
  const ssize_t size = ::read(file.get(), storage.data(), storage.size_bytes());
  if (size <= 0 || static_cast<std::size_t>(size) == storage.size_bytes()) fail("reading the seccomp filter");
  return {static_cast<unsigned short>(size / sizeof(sock_filter)), storage.data()};
}

// Bases and sandboxes share one memory limit, and if the OOM killer chose a base, all of its sandboxes would end. So a
// supervisor's score is halfway between its base's and its programs', which is the highest.
int supervisors_oom_score() {
  constexpr long kHighest = 1000;
  const UniqueFd file(::open("/proc/self/oom_score_adj", O_RDONLY | O_CLOEXEC));
  std::array<char, 16> own{};
  if (::read(file.get(), own.data(), own.size() - 1) <= 0) fail("reading oom_score_adj");
  return static_cast<int>((std::strtol(own.data(), nullptr, 10) + kHighest + 1) / 2);
}

}  // namespace

void serve_spawn_requests(char* const* supervisor_argv, bool fork_caller) {
  std::array<sock_filter, 256> instructions{};
  const SandboxRecipe recipe{supervisor_argv, fork_caller, load_filter(instructions), supervisors_oom_score()};
  std::signal(SIGCHLD, SIG_IGN);  // The kernel reaps; the worker watches each sandbox through its pidfd.
  if (::write(layout::kParentFd, "r", 1) != 1) fail("reporting to the worker");

  for (;;) {
    SpawnRequest request;
    PassedDescriptors descriptors;
    const ssize_t size =
        receive_with_descriptors(layout::kParentFd, std::as_writable_bytes(std::span(&request, 1)), descriptors, 0);
    if (size == 0) ::_exit(0);
    if (size != sizeof request || !descriptors[1]) fail("receiving a request");
    if (spawn_sandbox(recipe, request, descriptors) == Side::sandbox) {
      for (UniqueFd& closed : descriptors) std::ignore = closed.release();
      return;
    }
  }
}

}  // namespace sandfleet
