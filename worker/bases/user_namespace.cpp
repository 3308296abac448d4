#include "worker/bases/user_namespace.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <sstream>

#include "core/at_exit.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/bases/forked_child.hpp"
#include "worker/bases/launch.hpp"

namespace sandfleet {
namespace {

std::string text_of(const IdMap& map) {
  std::string text;
  for (const auto& [inside, outside, count] : map) text += fmt::format("{} {} {}\n", inside, outside, count);
  return text;
}

void write_process_file(pid_t pid, const char* file, std::string_view text) {
  write_all(open_file(fmt::format("/proc/{}/{}", pid, file), O_WRONLY).get(), text,
            fmt::format("writing a user namespace's {}", file));
}

void run_newuidmap(pid_t pid, const IdMap& uids) {
  constexpr const char* kProgram = "/usr/bin/newuidmap";
  if (::access(kProgram, X_OK) < 0) throw std::runtime_error("newuidmap is not installed (apt-get install uidmap)");
  LaunchSpec spec{.argv = {kProgram, std::to_string(pid)}, .user = {::geteuid(), ::getegid()}};
  for (const auto& [inside, outside, count] : uids) {
    for (const std::uint32_t number : {inside, outside, count}) spec.argv.push_back(std::to_string(number));
  }
  Pipe printed = make_pipe();
  spec.descriptors.push_back(make_pipe().read);
  spec.descriptors.push_back(open_file("/dev/null", O_WRONLY));
  spec.descriptors.push_back(std::move(printed.write));
  const UniqueFd process = launch(std::move(spec));
  siginfo_t exit{};
  checked(TEMP_FAILURE_RETRY(::waitid(P_PIDFD, process.get(), &exit, WEXITED)), "waitid");
  if (exit.si_status == 0) return;
  throw std::runtime_error(
      fmt::format("newuidmap failed ({})", boost::algorithm::trim_copy(read_all(printed.read.get(), kProgram))));
}

// The limits of a namespace's maker cap the sum over all uids in it. Each sandbox has limits of its own, so the sums
// need none. Going above the hard limit takes CAP_SYS_RESOURCE.
void lift_summed_limits(bool is_roots) {
  if (is_roots) leave_quotas_to_root();
  for (const auto resource : {RLIMIT_NPROC, RLIMIT_SIGPENDING, RLIMIT_MEMLOCK}) {
    if (is_roots && resource == RLIMIT_SIGPENDING) continue;
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    if (::setrlimit(resource, &limit) == 0 || ::getrlimit(resource, &limit) < 0) continue;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(resource, &limit);
  }
}

// In the fork: takes the owner's ids, and enters a new user namespace.
void enter_new_namespace(HostUser owner, bool changes_user) {
  if (changes_user) exit_if_failed(become_user(owner));
  exit_if_failed(::unshare(CLONE_NEWUSER));
}

// `make` runs in a fork, and returns the pid of a process in the new namespace. `finish` gets that pid in the worker.
UniqueFd make_namespace(HostUser owner, const std::function<pid_t()>& make, const std::function<void(pid_t)>& finish) {
  SocketPair sockets = make_socket_pair(SOCK_STREAM);
  pid_t member = 0;
  const ForkedChild child = fork_child([&] {
    lift_summed_limits(/*is_roots=*/owner.uid == 0);
    member = make();
    std::array kept{sockets.theirs.get()};
    close_all_but(kept);
    exit_if_failed(::write(sockets.theirs.get(), &member, sizeof member));
    exit_if_failed(::read(sockets.theirs.get(), &member, 1));  // Returns when the worker has closed its end.
    ::waitpid(member, nullptr, 0);
  });
  sockets.theirs.reset();
  if (TEMP_FAILURE_RETRY(::read(sockets.ours.get(), &member, sizeof member)) != sizeof member) {
    sockets.ours.reset();
    await_child(child, "creating a user namespace");
    throw std::runtime_error("cannot create a user namespace");
  }
  const AtExit end_child([&] {
    ::shutdown(sockets.ours.get(), SHUT_RDWR);
    TEMP_FAILURE_RETRY(::waitpid(child.pid, nullptr, 0));
  });
  finish(member);
  return open_file(fmt::format("/proc/{}/ns/user", member), O_RDONLY);
}

// In the fork: returns a child that has entered a new namespace and exited. Until it is reaped, the namespace can be
// reached through it. It shares the fork's memory, since a second copy of the worker's would take milliseconds.
pid_t leave_zombie_in_new_namespace(HostUser owner, bool changes_user) {
  // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork,bugprone-unsafe-functions): the fork has one thread.
  const pid_t pid = ::vfork();
  if (pid == 0) {
    enter_new_namespace(owner, changes_user);  // NOLINT(clang-analyzer-unix.Vfork): it makes only system calls.
    ::_exit(0);
  }
  exit_if_failed(pid);
  siginfo_t exit{};
  exit_if_failed(::waitid(P_PID, pid, &exit, WEXITED | WNOWAIT));
  if (exit.si_status == 0) return pid;
  ::waitpid(pid, nullptr, 0);
  ::_exit(exit.si_status);
}

}  // namespace

void leave_quotas_to_root() {
  for (const auto resource : {RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE}) {
    rlimit limit{};
    exit_if_failed(::getrlimit(resource, &limit));
    limit.rlim_cur /= 2;
    exit_if_failed(::setrlimit(resource, &limit));
  }
}

IdMap own_id_map(const char* file) {
  std::istringstream lines(read_file(std::string("/proc/self/") + file));
  IdMap map;
  for (IdRange range; lines >> range.inside >> range.outside >> range.count;) map.push_back(range);
  return map;
}

UniqueFd make_user_namespace(HostUser owner, const IdMap& uids, const IdMap& gids) {
  const bool changes_user = owner.uid != ::geteuid();
  const auto make = [&] {
    enter_new_namespace(owner, changes_user);
    return ::getpid();
  };
  return make_namespace(owner, make, [&](pid_t pid) {
    write_process_file(pid, "setgroups", "deny");
    write_process_file(pid, "gid_map", text_of(gids));
    if (::geteuid() == 0 || uids.size() == 1) {
      write_process_file(pid, "uid_map", text_of(uids));
    } else {
      run_newuidmap(pid, uids);
    }
  });
}

// Only a process in the parent namespace may write the maps, so the fork stays there.
UniqueFd make_root_namespace(HostUser owner, const IdMap& uids, const IdMap& gids, int parent) {
  const bool changes_user = owner.uid != ::geteuid();
  const std::array maps{std::pair("uid_map", text_of(uids)), std::pair("gid_map", text_of(gids))};
  const auto make = [&] {
    if (parent >= 0) exit_if_failed(::setns(parent, CLONE_NEWUSER));
    const pid_t member = leave_zombie_in_new_namespace(owner, changes_user);
    for (const auto& [file, text] : maps) {
      std::array<char, 64> path{};
      fmt::format_to(path.data(), "/proc/{}/{}", member, file);
      exit_if_failed(::write(::open(path.data(), O_WRONLY), text.data(), text.size()));
    }
    return member;
  };
  return make_namespace(owner, make, [](pid_t /*member*/) {});
}

}  // namespace sandfleet
