// An unprivileged pod cannot make a network namespace, and a seccomp filter cannot read the address that a socket
// connects to. So the filter hands each socket() call to an unfiltered thread, which answers with a socket that is
// bound to the loopback device. Undoing that for a TCP socket needs CAP_NET_RAW. A UDP socket can name another
// interface in each message, so UDP is refused.
#include "guest/pod/confinement.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstddef>
#include <filesystem>
#include <future>
#include <vector>

#include "guest/layout.hpp"
#include "guest/pod/signal_free_thread.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// Returns no descriptor on failure, with the cause in errno.
UniqueFd loopback_socket(int flags) {
  UniqueFd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, IPPROTO_TCP));
  if (socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo") < 0) return {};
  // A connection to any other address gets no answer, and by default would be retried for two minutes.
  constexpr int kRetries = 1;
  if (socket) ::setsockopt(socket.get(), IPPROTO_TCP, TCP_SYNCNT, &kRetries, sizeof kRetries);
  return socket;
}

bool is_device_binding_permanent() {
  const UniqueFd socket = loopback_socket(0);
  return socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "", 0) < 0 && errno == EPERM;
}

// Installs a loopback socket in the calling process. Returns the descriptor's number there, or a negative errno.
int give_socket(int listener, const seccomp_notif& call) {
  const auto type = static_cast<int>(call.data.args[1]);
  const auto protocol = static_cast<int>(call.data.args[2]);
  if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM || (protocol != 0 && protocol != IPPROTO_TCP))
    return -EACCES;
  const UniqueFd socket = loopback_socket(type & SOCK_NONBLOCK);
  if (!socket) return -errno;
  seccomp_notif_addfd request{.id = call.id,
                              .srcfd = static_cast<std::uint32_t>(socket.get()),
                              .newfd_flags = (type & SOCK_CLOEXEC) != 0 ? std::uint32_t{O_CLOEXEC} : 0};
  const int number = ::ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
  return number < 0 ? -errno : number;
}

void answer_calls(int listener) {
  while (listener >= 0) {
    seccomp_notif call{};
    if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) {
      if (errno == EINTR || errno == ENOENT) continue;  // ENOENT means that the caller has died.
      ::close(listener);                                // Later calls then fail instead of waiting for ever.
      return;
    }
    const int result = give_socket(listener, call);
    seccomp_notif_resp reply{.id = call.id, .val = std::max(result, 0), .error = std::min(result, 0)};
    ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
  }
}

int load_filter(const char* path, unsigned flags) {
  std::string bytes = read_file(path);
  const sock_fprog program{static_cast<unsigned short>(bytes.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(bytes.data())};
  return static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

bool try_keeping_to_loopback() {
  if (!is_device_binding_permanent()) return false;
  std::promise<int> promised;
  start_signal_free_thread([listener = promised.get_future()]() mutable { answer_calls(listener.get()); }).detach();
  const int listener = load_filter(layout::kLoopbackFilter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
  promised.set_value(listener);
  return listener >= 0;
}

// The sandbox's filter keeps programs from lowering the limits of PID 1, but prlimit also finds a process by the id of
// any of its threads. The earlier filters admit only this architecture, which is little-endian.
void protect_supervisors_limits() {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prlimit64, 1, 0),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args))};
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    const auto id = static_cast<std::uint32_t>(std::stoul(thread.path().filename()));
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, id, 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  checked(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "loading the seccomp filter");
}

}  // namespace

void confine(const Confinement& confinement) {
  checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  checked(load_filter(layout::kSandboxFilter, 0), "loading the seccomp filter");
  if (!try_keeping_to_loopback()) {
    if (confinement.needs_loopback) {
      throw std::runtime_error(
          "this runtime cannot keep a pod's sockets to loopback, which a template with a network needs");
    }
    checked(load_filter(layout::kNoSocketsFilter, 0), "loading the seccomp filter");
  }
  protect_supervisors_limits();
  for (const auto& [resource, most] : {std::pair{RLIMIT_NPROC, confinement.processes},
                                       {RLIMIT_NOFILE, confinement.open_files},
                                       {RLIMIT_FSIZE, confinement.file_bytes},
                                       {RLIMIT_CORE, 0}}) {
    const rlimit limit{most, most};
    checked(::setrlimit(resource, &limit), "setting a resource limit");
  }
}

}  // namespace sandfleet
