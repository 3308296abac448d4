#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "core/process.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// A process of the sandbox, with the supervisor's non-blocking ends of its standard streams.
//
// A *standby* is a runner started ahead of the run. It writes one byte to `control` when it is ready, and then reads
// NAME=value entries, each ending in NUL, up to an empty one. It may write its exit code there as one byte, which
// spares the run its teardown.
struct Child {
  pid_t pid = 0;
  UniqueFd input;
  UniqueFd output;
  UniqueFd error;
  UniqueFd control;
};

struct Launch {
  std::vector<std::string> argv;
  std::vector<std::string> variables;  // NAME=value entries, laid over the supervisor's own.
  bool is_standby = false;
  std::string folder;  // Empty for the work folder.
};

// Its controlling end, and the path of the other.
struct Terminal {
  UniqueFd master;
  std::string path;
};

// These throw std::system_error.
[[nodiscard]] Terminal open_terminal(TerminalSize size);
[[nodiscard]] Child launch_child(const Launch& launch, Terminal terminal = {});

void resize_terminal(int master, TerminalSize size);

// The standby that the zygote forked before the supervisor began.
[[nodiscard]] Child adopt_standby();

}  // namespace sandfleet
