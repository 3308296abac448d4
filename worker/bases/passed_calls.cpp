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
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "worker/bases/forked_child.hpp"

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

void answer_next_call(int listener, const std::vector<UniqueFd>& durable_folders) {
  seccomp_notif call{};
  if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) {
    if (errno == ENOENT) return;  // A signal has interrupted the caller.
    exit_if_failed(-1);
  }
  if (call.data.nr != SYS_sync) return answer_inotify_init(listener, call);
  for (const UniqueFd& folder : durable_folders) ::syncfs(folder.get());  // sync reports no error.
  seccomp_notif_resp answer{.id = call.id};
  ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

// The folders are looked up anew each time, because a saved sandbox's disk may have replaced the first one.
std::vector<UniqueFd> open_durable_folders(const CallingSandbox& caller) {
  std::vector<UniqueFd> folders;
  if (caller.durable_folders.empty()) return folders;
  const UniqueFd root = open_file(fmt::format("/proc/{}/root", pid_of(caller.init.get())), O_PATH);
  open_how how{.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  for (const std::string& path : caller.durable_folders) {
    UniqueFd folder(static_cast<int>(::syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
    if (folder) folders.push_back(std::move(folder));
  }
  return folders;
}

// The child joins the sandbox's cgroup, since an instance's queue is charged to the cgroup of its maker.
ForkedChild fork_answerer(int listener, const CallingSandbox& caller) {
  const std::vector<UniqueFd> cgroup_files = caller.cgroup.open_member_files();
  const std::vector<UniqueFd> durable_folders = open_durable_folders(caller);
  std::vector<int> kept{listener};
  for (const auto* files : {&cgroup_files, &durable_folders}) {
    for (const UniqueFd& file : *files) kept.push_back(file.get());
  }
  return fork_child([&] {
    // Joining a frozen cgroup stops the child, which must by then hold none of the worker's locks and sockets.
    close_all_but(kept);
    for (const UniqueFd& file : cgroup_files) exit_if_failed(::write(file.get(), "0", 1));
    exit_if_failed(become_user(caller.user));
    exit_if_failed(::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
    while ((poll_listener(listener, kLingerMs) & POLLIN) != 0) answer_next_call(listener, durable_folders);
  });
}

Task<> answer_waiting_calls(Machine& machine, int listener, const CallingSandbox& caller) {
  ForkedChild child;
  std::function<void()> job = [&] { child = fork_answerer(listener, caller); };
  co_await machine.threads.run(std::move(job));
  asio::posix::stream_descriptor process(machine.executor, child.pidfd.release());
  co_await process.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  await_child(child, "answering it");
}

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
  asio::posix::stream_descriptor calls(machine.executor, listener.release());
  for (;;) {
    co_await calls.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
    const int events = poll_listener(calls.native_handle(), 0);
    if ((events & POLLHUP) != 0) co_return;
    if (events == 0) continue;
    try {
      co_await answer_waiting_calls(machine, calls.native_handle(), caller);
      continue;
    } catch (const std::system_error& error) {
      if ((poll_listener(calls.native_handle(), 0) & POLLHUP) != 0) co_return;
      if (!std::filesystem::exists(caller.cgroup.path().memory)) co_return;
      spdlog::warn("a sandbox waits for the answer to a system call: {}", error.what());
    }
    co_await sleep(machine.clock, std::chrono::seconds(1));
  }
}

}  // namespace sandfleet
