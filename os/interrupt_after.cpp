#include "os/interrupt_after.hpp"

#include <unistd.h>

#include <csignal>

#include "os/error.hpp"

namespace sandfleet {

InterruptAfter::InterruptAfter(std::chrono::milliseconds time) {
  struct sigaction without_restart{};
  without_restart.sa_handler = [](int /*number*/) {};
  checked(::sigaction(SIGALRM, &without_restart, nullptr), "sigaction");

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGALRM;
  event._sigev_un._tid = ::gettid();
  checked(::timer_create(CLOCK_MONOTONIC, &event, &timer_), "timer_create");
  // The signal repeats, since the first one may come before the call has begun.
  const timespec period{.tv_sec = time.count() / 1000, .tv_nsec = time.count() % 1000 * 1'000'000};
  const itimerspec setting{.it_interval = period, .it_value = period};
  ::timer_settime(timer_, 0, &setting, nullptr);
}

InterruptAfter::~InterruptAfter() { ::timer_delete(timer_); }

}  // namespace sandfleet
