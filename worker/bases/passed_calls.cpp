#include "worker/bases/passed_calls.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <filesystem>

#include "async/sleep.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/interrupt_after.hpp"
#include "os/pidfd.hpp"
#include "worker/bases/forked_child.hpp"
#include "worker/cpus/cpu_counts.hpp"

namespace sandfleet {
namespace {

// A child waits this long for a further call. So a program that calls without end pays for that from its own CPU limit,
// and cannot keep the worker forking.
constexpr int kLingerMs = 20;

int poll_listener(int listener, int timeout_ms) {
  pollfd entry{.fd = listener, .events = POLLIN};
  return ::poll(&entry, 1, timeout_ms) > 0 ? entry.revents : 0;
}

void answer_inotify_init(int listener, const seccomp_notif& call) {
  const int flags = call.data.nr == SYS_inotify_init1 ? static_cast<int>(call.data.args[0]) : 0;
  const UniqueFd instance(::inotify_init1(flags));
  int result = -1;
  if (instance) {
    seccomp_notif_addfd addition{.id = call.id,
                                 .flags = SECCOMP_ADDFD_FLAG_SEND,
                                 .srcfd = static_cast<__u32>(instance.get()),
                                 .newfd_flags = (flags & IN_CLOEXEC) != 0 ? O_CLOEXEC : 0U};
    if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition) >= 0) return;
    if (errno == EINVAL) {  // Before Linux 5.14, adding the descriptor and answering are two steps.
      addition.flags = 0;
      result = ::ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition);
    }
  }
  seccomp_notif_resp answer{.id = call.id, .val = result < 0 ? 0 : result, .error = result < 0 ? -errno : 0};
  ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

// Call it only when the listener is readable. On a failure it sets errno, to ENOENT if a signal has
// interrupted the caller since.
std::optional<seccomp_notif> receive_call(int listener) {
  seccomp_notif call{};
  return ::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0 ? std::nullopt : std::optional(call);
}

void answer_call(int listener, const seccomp_notif& call, const std::vector<UniqueFd>& durable_folders) {
  if (call.data.nr != SYS_sync) return answer_inotify_init(listener, call);
  for (const UniqueFd& folder : durable_folders) ::syncfs(folder.get());  // sync reports no error.
  seccomp_notif_resp answer{.id = call.id};
  ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

// The folders are looked up anew each time, because a saved sandbox's disk may have replaced the first one.
std::vector<UniqueFd> open_durable_folders(const CallingSandbox& caller, const std::vector<std::string>& volumes) {
  std::vector<UniqueFd> folders;
  for (const std::string& path : volumes) {
    UniqueFd folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder) folders.push_back(std::move(folder));
  }
  if (caller.durable_folders.empty()) return folders;
  const UniqueFd root = open_file(fmt::format("/proc/{}/root", pid_of(caller.init.get())), O_PATH);
  open_how how{.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  for (const std::string& path : caller.durable_folders) {
    UniqueFd folder(static_cast<int>(::syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
    if (folder) folders.push_back(std::move(folder));
  }
  return folders;
}

// The child joins the sandbox's cgroup, since an instance's queue is charged to the cgroup of its maker. It ends at a
// call of sched_getaffinity, which only the worker can answer, and writes that call to the pipe `unanswered`.
ForkedChild fork_answerer(int listener, const seccomp_notif& first, const CallingSandbox& caller,
                          const std::vector<std::string>& volumes, int unanswered) {
  const std::vector<UniqueFd> cgroup_files = caller.cgroup.open_member_files();
  const std::vector<UniqueFd> durable_folders = open_durable_folders(caller, volumes);
  std::vector<int> kept{listener, unanswered};
  for (const auto* files : {&cgroup_files, &durable_folders}) {
    for (const UniqueFd& file : *files) kept.push_back(file.get());
  }
  return fork_child([&] {
    // Joining a frozen cgroup stops the child, which must by then hold none of the worker's locks and sockets.
    close_all_but(kept);
    for (const UniqueFd& file : cgroup_files) exit_if_failed(::write(file.get(), "0", 1));
    exit_if_failed(become_user(caller.user));
    exit_if_failed(::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
    answer_call(listener, first, durable_folders);
    while ((poll_listener(listener, kLingerMs) & POLLIN) != 0) {
      const std::optional<seccomp_notif> call = receive_call(listener);
      if (!call && errno == ENOENT) continue;
      if (!call) return exit_if_failed(-1);
      if (call->data.nr == SYS_sched_getaffinity) return exit_if_failed(::write(unanswered, &*call, sizeof *call));
      answer_call(listener, *call, durable_folders);
    }
  });
}

// Returns the call that the child has received and left unanswered, if there is one.
Task<std::optional<seccomp_notif>> answer_in_child(Machine& machine, int listener, seccomp_notif first,
                                                   const CallingSandbox& caller) {
  const Pipe unanswered = make_pipe();
  checked(::fcntl(unanswered.read.get(), F_SETFL, O_NONBLOCK), "fcntl");
  ForkedChild child;
  const std::vector<std::string> volumes = *caller.volume_folders;
  std::function<void()> job = [&] { child = fork_answerer(listener, first, caller, volumes, unanswered.write.get()); };
  co_await machine.threads.run(std::move(job));
  asio::posix::stream_descriptor process(machine.executor, child.pidfd.release());
  co_await process.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  await_child(child, "answering it");
  seccomp_notif call{};
  if (::read(unanswered.read.get(), &call, sizeof call) != sizeof call) co_return std::nullopt;
  co_return call;
}

// Receives one sandbox's passed calls on the event loop, and has them answered one at a time.
class CallServer {
 public:
  CallServer(Machine& machine, UniqueFd listener, CallingSandbox caller)
      : machine_(machine), listener_(machine.executor, listener.release()), caller_(std::move(caller)) {}

  Task<> serve() {
    while (is_open_) {
      try {
        Task<> step = call_ ? answer() : receive();
        co_await std::move(step);
        continue;
      } catch (const std::system_error& error) {
        if ((poll_listener(listener_.native_handle(), 0) & POLLHUP) != 0) co_return;
        if (!std::filesystem::exists(caller_.cgroup.path().memory)) co_return;
        spdlog::warn("a sandbox waits for the answer to a system call: {}", error.what());
      }
      co_await sleep(machine_.clock, std::chrono::seconds(1));
    }
  }

 private:
  Task<> receive() {
    co_await listener_.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
    // All sandboxes share the event loop, so each gets one call a millisecond, after a burst.
    constexpr Duration kBetweenCalls = std::chrono::milliseconds(1);
    constexpr int kBurst = 200;
    const Instant now = machine_.clock.now();
    next_call_ = std::max(next_call_ + kBetweenCalls, now - (kBurst * kBetweenCalls));
    if (next_call_ > now) co_await sleep(machine_.clock, next_call_ - now);

    const int events = poll_listener(listener_.native_handle(), 0);
    is_open_ = (events & POLLHUP) == 0;
    if (!is_open_ || (events & POLLIN) == 0) co_return;
    // Billions of interrupted calls overflow a counter of the kernel's, after which receiving waits although a call is
    // there. The listener is then closed, so that this sandbox's passed calls fail.
    const InterruptAfter limit(std::chrono::milliseconds(20));
    call_ = receive_call(listener_.native_handle());
    is_open_ = call_ || errno != EINTR;
  }

  Task<> answer() {
    const seccomp_notif call = call_.value_or(seccomp_notif());
    if (call.data.nr == SYS_sched_getaffinity) {
      if (!cpu_counts_) cpu_counts_ = std::make_shared<CpuCounts>(machine_, caller_.cgroup, caller_.cores);
      co_await cpu_counts_->answer(listener_.native_handle(), call);
      call_.reset();
      co_return;
    }
    // A child that ends early does not let the next one come sooner.
    if (const Instant now = machine_.clock.now(); next_fork_ > now) co_await sleep(machine_.clock, next_fork_ - now);
    next_fork_ = machine_.clock.now() + std::chrono::milliseconds(kLingerMs);
    call_ = co_await answer_in_child(machine_, listener_.native_handle(), call, caller_);
  }

  Machine& machine_;
  asio::posix::stream_descriptor listener_;
  CallingSandbox caller_;
  bool is_open_ = true;
  std::optional<seccomp_notif> call_;      // Received, and not answered yet.
  std::shared_ptr<CpuCounts> cpu_counts_;  // Most sandboxes never need one.
  Instant next_call_;
  Instant next_fork_;
};

}  // namespace

std::string probe_listener() try {
  if (::geteuid() != 0) return "the worker is not root";
  // A process can be under only one listener, and some container engines have taken it.
  const ForkedChild child = fork_child([] {
    sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog filter{1, &allow_all};
    exit_if_failed(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    exit_if_failed(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter));
  });
  await_child(child, "the worker cannot have a seccomp listener");
  return {};
} catch (const std::system_error& error) {
  return error.what();
}

Task<> serve_passed_calls(Machine& machine, UniqueFd listener, CallingSandbox caller) {
  CallServer server(machine, std::move(listener), std::move(caller));
  co_await server.serve();
}

}  // namespace sandfleet
