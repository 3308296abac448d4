#include "guest/supervise.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "guest/acting_as.hpp"
#include "guest/layout.hpp"
#include "guest/supervisor.hpp"
#include "guest/supervisor_badge.hpp"

namespace sandfleet {

std::optional<Child> launch_standby(std::span<char*> words) {
  if (words.empty()) return std::nullopt;
  const auto command = std::ranges::find_if(words, [](std::string_view word) { return word.find('=') == word.npos; });
  return launch_child({.argv = {command, words.end()},
                       .variables = {words.begin(), command},
                       .is_standby = true,
                       .account = usual_account()});
}

void supervise(GuestChannel& channel, const std::function<std::optional<Child>()>& prepare,
               ChannelSource* later_channels, InheritedNetwork network) try {
  // The program may have the supervisor's uid. Being undumpable keeps the program out of the supervisor's memory and
  // descriptors, and hides the supervisor in /proc.
  checked(::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "prctl");
  checked(set_badge_inheritable(false) ? 0 : -1, "capset");
  checked(::close_range(layout::kParentFd, ~0U, CLOSE_RANGE_CLOEXEC), "close_range");
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  Supervisor(channel, later_channels, prepare(), std::move(network)).run();
} catch (const std::exception& error) {
  channel.send_failure(0, GuestFailure::standby_died, error.what());
  channel.flush();
}

}  // namespace sandfleet
