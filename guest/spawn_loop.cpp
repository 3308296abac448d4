#include "guest/spawn_loop.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdio>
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

}  // namespace

void serve_spawn_requests(char* const* supervisor_argv, bool fork_caller) {
  std::array<sock_filter, 256> instructions{};
  const SandboxRecipe recipe{supervisor_argv, fork_caller, load_filter(instructions)};
  std::signal(SIGCHLD, SIG_IGN);  // The kernel reaps; the daemon watches each sandbox through its pidfd.
  if (::write(layout::kParentFd, "r", 1) != 1) fail("reporting to the daemon");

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
