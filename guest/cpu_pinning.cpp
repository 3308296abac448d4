#include "guest/cpu_pinning.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "guest/acting_as.hpp"
#include "guest/layout.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {
namespace {

struct Cpus {
  cpu_set_t of_host{};
  long count = 0;  // The sandbox's. 0 if its processes are not pinned.
};

Cpus& cpus() {
  static Cpus state;
  return state;
}

// The pid 0 is the caller.
void pin_to_cpus(pid_t pid) {
  const auto& [of_host, count] = cpus();
  if (count == 0) return;
  cpu_set_t chosen{};
  long missing = count;
  for (auto cpu = static_cast<unsigned>(::sched_getcpu()); missing > 0; ++cpu) {
    if (!CPU_ISSET(cpu % CPU_SETSIZE, &of_host)) continue;
    CPU_SET(cpu % CPU_SETSIZE, &chosen);
    --missing;
  }
  ::sched_setaffinity(pid, sizeof chosen, &chosen);  // Fails if the process has ended.
}

}  // namespace

void read_cpu_count() {
  const UniqueFd file(::open(layout::kCpuCount, O_RDONLY | O_CLOEXEC));
  std::array<char, 16> text{};
  auto& [of_host, count] = cpus();
  if (!file || ::read(file.get(), text.data(), text.size() - 1) <= 0) return;
  if (::sched_getaffinity(0, sizeof of_host, &of_host) < 0) return;
  const long wanted = std::strtol(text.data(), nullptr, 10);
  count = wanted < CPU_COUNT(&of_host) ? wanted : 0;
}

void pin_standby(pid_t pid) {
  if (cpus().count == 0) return;
  const ActingAs acting(usual_account());  // The supervisor may change the affinity only of its own uid's processes.
  pin_to_cpus(pid);
}

PinnedToCpus::PinnedToCpus() { pin_to_cpus(0); }

PinnedToCpus::~PinnedToCpus() {
  const auto& [of_host, count] = cpus();
  if (count != 0) ::sched_setaffinity(0, sizeof of_host, &of_host);
}

}  // namespace sandfleet
