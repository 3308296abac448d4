#include "worker/cpus/threads.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <ctime>
#include <string_view>

#include "os/unique_fd.hpp"

namespace sandfleet {
namespace {

using Line = std::array<char, 1024>;

// Returns nothing if the file cannot be read.
std::string_view read_line(const std::string& path, Line& line) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? ::read(file.get(), line.data(), line.size()) : 0;
  return {line.data(), static_cast<std::size_t>(std::max<ssize_t>(0, size))};
}

// The number that follows that many spaces.
int number_after(int spaces, std::string_view text) {
  while (spaces-- > 0) text.remove_prefix(text.find(' ') + 1);
  int number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

}  // namespace

std::optional<int> cpu_if_runnable(pid_t thread) {
  Line line{};
  std::string_view fields = read_line(fmt::format("/proc/{0}/task/{0}/stat", thread), line);
  // The state follows the thread's name, which is in parentheses and may itself contain parentheses.
  fields.remove_prefix(fields.rfind(')') + 1);
  if (!fields.starts_with(" R")) return std::nullopt;
  constexpr int kNameField = 2;  // As proc(5) numbers them.
  constexpr int kCpuField = 39;
  return number_after(kCpuField - kNameField, fields);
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

int runnable_threads_of_host() {
  Line line{};
  return number_after(3, read_line("/proc/loadavg", line));
}

Duration cpu_time_of_this_thread() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::duration_cast<Duration>(std::chrono::seconds(time.tv_sec) +
                                              std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace sandfleet
