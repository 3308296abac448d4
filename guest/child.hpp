// Starting the supervisor's child processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/process.hpp"
#include "guest/accounts.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// A child process, with the supervisor's non-blocking ends of its standard streams.
//
// A *standby* is an interpreter that is started before the run arrives, and waits in one of the scripts of runners/.
// Only a standby has a `control` socket. The standby writes one byte there when it is ready, and then reads NAME=value
// entries, each ending in NUL, up to an empty entry. At the end it may write its exit code as one byte, so that the run
// need not wait for the interpreter's teardown.
struct Child {
  pid_t pid = 0;
  UniqueFd input;
  UniqueFd output;
  UniqueFd error;
  UniqueFd control;
};

// How to start a child.
struct Launch {
  std::vector<std::string> argv;
  std::vector<std::string> variables;  // NAME=value entries, which override the supervisor's environment.
  bool is_standby = false;
  std::string folder;                  // Empty for the work folder.
  std::optional<UserAccount> account;  // Nothing if the sandbox has no root user.
};

// A pseudo-terminal: its master end, and the path of the end that the child opens.
struct Terminal {
  UniqueFd master;
  std::string path;
};

// Both throw std::system_error.
[[nodiscard]] Terminal open_terminal(TerminalSize size);
[[nodiscard]] Child launch_child(const Launch& launch, Terminal terminal = {});

void resize_terminal(int master, TerminalSize size);

// Returns the standby that the zygote forked before the supervisor started. layout.hpp fixes its pid and descriptors.
[[nodiscard]] Child adopt_standby();

}  // namespace sandfleet
