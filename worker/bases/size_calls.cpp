#include "worker/bases/size_calls.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/bases/size_files.hpp"

namespace sandfleet {
namespace {

struct Answer {
  std::uint64_t address = 0;
  std::string bytes;
  std::int64_t result = 0;
};

Answer memory_answer(const seccomp_notif& call, const ShownSize& size) {
  struct sysinfo host{};
  ::sysinfo(&host);
  std::string bytes(sizeof host, '\0');  // Zeroed, as the padding must hold nothing of the worker's.
  auto& shown = *reinterpret_cast<struct sysinfo*>(bytes.data());
  shown.uptime = host.uptime;
  std::ranges::copy(host.loads, std::begin(shown.loads));
  shown.totalram = size.memory_bytes;
  shown.freeram = shown_as_free(size.memory_bytes);
  shown.procs = 1;
  shown.mem_unit = 1;
  return {.address = call.data.args[0], .bytes = std::move(bytes)};
}

// Nothing where the kernel's own answer is right: an error, or a mask that is small enough.
std::optional<Answer> affinity_answer(const seccomp_notif& call, const ShownSize& size) {
  std::array<unsigned char, 1024> mask{};  // For as many CPUs as Linux can have.
  const std::size_t room = static_cast<std::uint32_t>(call.data.args[1]);
  const long length = ::syscall(SYS_sched_getaffinity, call.pid, std::min(room, mask.size()), mask.data());
  std::vector<long> allowed;
  for (long cpu = 0; cpu < length * CHAR_BIT; ++cpu) {
    if (((mask.at(cpu / CHAR_BIT) >> (cpu % CHAR_BIT)) & 1) != 0) allowed.push_back(cpu);
  }
  if (std::ssize(allowed) <= size.cpus) return std::nullopt;

  mask.fill(0);
  for (long count = 0; count < size.cpus; ++count) {
    const long cpu = allowed[(size.cpu_offset + count) % allowed.size()];
    mask.at(cpu / CHAR_BIT) |= 1U << (cpu % CHAR_BIT);
  }
  return Answer{.address = call.data.args[2], .bytes = {mask.begin(), mask.begin() + length}, .result = length};
}

bool write_to_caller(int listener, const seccomp_notif& call, const Answer& answer) {
  const UniqueFd memory(::open(fmt::format("/proc/{}/mem", call.pid).c_str(), O_WRONLY | O_CLOEXEC));
  // The caller still waits, so its pid had not become another's when the file was opened.
  if (!memory || ::ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) < 0) return false;
  return ::pwrite(memory.get(), answer.bytes.data(), answer.bytes.size(), static_cast<off_t>(answer.address)) ==
         std::ssize(answer.bytes);
}

}  // namespace

bool is_size_call(const seccomp_notif& call) {
  return call.data.nr == SYS_sysinfo || call.data.nr == SYS_sched_getaffinity;
}

void answer_size_call(int listener, const seccomp_notif& call, const ShownSize& size) {
  const std::optional<Answer> answer =
      call.data.nr == SYS_sysinfo ? memory_answer(call, size) : affinity_answer(call, size);
  seccomp_notif_resp reply{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  if (answer && write_to_caller(listener, call, *answer)) reply = {.id = call.id, .val = answer->result};
  ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

}  // namespace sandfleet
