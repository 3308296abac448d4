#include "worker/cpus/threads.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "os/unique_fd.hpp"

namespace sandfleet {
namespace {

// The start of one of the thread's files in /proc, or nothing if the thread has ended.
std::string read_thread_file(pid_t thread, const char* name) {
  const UniqueFd file(::open(fmt::format("/proc/{0}/task/{0}/{1}", thread, name).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> start{};
  const ssize_t size = file ? ::read(file.get(), start.data(), start.size()) : 0;
  return {start.data(), static_cast<std::size_t>(std::max<ssize_t>(0, size))};
}

}  // namespace

bool is_runnable(pid_t thread) {
  const std::string fields = read_thread_file(thread, "stat");
  // The state follows the thread's name, which is in parentheses and may itself contain parentheses.
  return fields.substr(fields.rfind(')') + 1).starts_with(" R");
}

std::chrono::nanoseconds cpu_time_of(pid_t thread) {
  return std::chrono::nanoseconds(std::strtoll(read_thread_file(thread, "schedstat").c_str(), nullptr, 10));
}

std::set<int> affinity_of(pid_t thread) {
  cpu_set_t mask{};
  ::sched_getaffinity(thread, sizeof mask, &mask);
  std::set<int> cpus;
  for (int cpu = 0, left = CPU_COUNT(&mask); left > 0; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    cpus.insert(cpus.end(), cpu);
    --left;
  }
  return cpus;
}

void set_affinity(pid_t thread, const std::set<int>& cpus) {
  cpu_set_t mask{};
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  ::sched_setaffinity(thread, sizeof mask, &mask);
}

}  // namespace sandfleet
