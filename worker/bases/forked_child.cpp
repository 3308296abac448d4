#include "worker/bases/forked_child.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "core/at_exit.hpp"
#include "os/error.hpp"

namespace sandfleet {

ForkedChild fork_child(const std::function<void()>& work) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // The worker's signal handlers must not run in the child.
  const AtExit unblock([&] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  const pid_t pid = checked(::fork(), "fork");
  if (pid == 0) {
    work();
    ::_exit(0);
  }
  UniqueFd pidfd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (pidfd) return {pid, std::move(pidfd)};
  const int error = errno;
  ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
  throw std::system_error(error, std::generic_category(), "pidfd_open");
}

void exit_if_failed(long result) {
  if (result < 0) ::_exit(errno);
}

void close_all_but(std::span<int> kept) {
  std::ranges::sort(kept);
  int first = 0;
  for (const int fd : kept) {
    if (fd > first) exit_if_failed(::close_range(first, fd - 1, 0));
    first = fd + 1;
  }
  exit_if_failed(::close_range(first, ~0U, 0));
}

void await_child(const ForkedChild& child, std::string_view doing) {
  int status = 0;
  checked(TEMP_FAILURE_RETRY(::waitpid(child.pid, &status, 0)), "waitpid");
  if (status == 0) return;
  throw std::system_error(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR, std::generic_category(), std::string(doing));
}

}  // namespace sandfleet
