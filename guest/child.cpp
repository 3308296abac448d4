#include "guest/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "guest/acting_as.hpp"
#include "guest/layout.hpp"
#include "os/argument_list.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

std::vector<std::string> with_inherited(std::vector<std::string> variables) {
  for (char* const* inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view entry = *inherited;
    const std::string_view prefix = entry.substr(0, entry.find('=') + 1);
    if (std::ranges::none_of(variables, [&](const std::string& given) { return given.starts_with(prefix); })) {
      variables.emplace_back(entry);
    }
  }
  return variables;
}

// When memory runs out, Linux should kill the program and not the supervisor, which can then report the output.
void offer_to_oom_killer(pid_t pid) {
  const std::string path = "/proc/" + std::to_string(pid) + "/oom_score_adj";
  const UniqueFd score(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const ssize_t fails_if_it_has_exited = ::write(score.get(), "1000", 4);
}

Child prepare_child(Child child) {
  for (const UniqueFd* end : {&child.input, &child.output, &child.error}) {
    if (*end) checked(::fcntl(end->get(), F_SETFL, O_NONBLOCK), "fcntl");
  }
  offer_to_oom_killer(child.pid);
  return child;
}

}  // namespace

Terminal open_terminal(TerminalSize size) {
  UniqueFd master = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
  unsigned number = 0;
  checked(::unlockpt(master.get()), "unlockpt");
  checked(::ioctl(master.get(), TIOCGPTN, &number), "ioctl");
  resize_terminal(master.get(), size);
  return {std::move(master), "/dev/pts/" + std::to_string(number)};
}

void resize_terminal(int master, TerminalSize size) {
  const winsize window{.ws_row = static_cast<unsigned short>(size.rows),
                       .ws_col = static_cast<unsigned short>(size.columns)};
  ::ioctl(master, TIOCSWINSZ, &window);
}

Child launch_child(const Launch& launch, Terminal terminal) {
  const auto& [argv, variables, is_standby, folder, account] = launch;
  std::optional<ActingAs> acting(std::in_place, account);  // From here, so that the child may open its pipes anew.
  Pipe input;
  Pipe output;
  Pipe error;
  if (terminal.master) {
    input.write = copy_descriptor(terminal.master.get());
    output.read = std::move(terminal.master);
  } else {
    for (Pipe* pipe : {&input, &output, &error}) *pipe = make_pipe();
  }
  SocketPair control = is_standby ? make_socket_pair(SOCK_STREAM) : SocketPair{};

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (input.read) {
    ::posix_spawn_file_actions_adddup2(&actions, input.read.get(), STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, output.write.get(), STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, error.write.get(), STDERR_FILENO);
  } else {
    // The child leads a new session, so the first terminal that it opens becomes its controlling terminal.
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, terminal.path.c_str(), O_RDWR, 0);
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, fd);
  }
  if (is_standby) ::posix_spawn_file_actions_adddup2(&actions, control.theirs.get(), layout::kParentFd);
  if (!folder.empty()) ::posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  sigset_t ignored = none;  // The supervisor, or the Python that it descends from, ignores these signals.
  ::sigaddset(&ignored, SIGPIPE);
  ::sigaddset(&ignored, SIGXFSZ);
  ::posix_spawnattr_setsigdefault(&attributes, &ignored);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const std::vector<std::string> environment = with_inherited(variables);
  pid_t pid = 0;
  const int failure = ::posix_spawnp(&pid, argv.at(0).c_str(), &actions, &attributes, pointers_to(argv).data(),
                                     pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  acting.reset();
  if (failure != 0) throw std::system_error(failure, std::generic_category(), argv.front());
  return prepare_child(
      {pid, std::move(input.write), std::move(output.read), std::move(error.read), std::move(control.ours)});
}

Child adopt_standby() {
  return prepare_child({layout::kAdoptedPid, UniqueFd(layout::kAdoptedInputFd), UniqueFd(layout::kAdoptedOutputFd),
                        UniqueFd(layout::kAdoptedErrorFd), UniqueFd(layout::kAdoptedControlFd)});
}

}  // namespace sandfleet
