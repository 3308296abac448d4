#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace sandfleet {

// Starts a thread with all signals blocked. The supervisor reads SIGCHLD from a signalfd, and would miss a signal that
// another thread took.
template <typename Work>
[[nodiscard]] std::thread start_signal_free_thread(Work work) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(work));
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace sandfleet
