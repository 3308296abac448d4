#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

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

// `variables` are NAME=value entries laid over the supervisor's own. Throws std::system_error.
[[nodiscard]] Child launch_child(const std::vector<std::string>& argv, const std::vector<std::string>& variables,
                                 bool is_standby);

// The standby that the zygote forked before the supervisor began.
[[nodiscard]] Child adopt_standby();

}  // namespace sandfleet
