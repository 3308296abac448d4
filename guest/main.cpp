// The guest: our program inside a sandbox. Its first argument chooses its role.
//
//     guest spawn ARG...                            a base's PID 1; each sandbox runs `guest ARG...`
//     guest supervise [[NAME=value]... COMMAND...]  a sandbox's supervisor, with COMMAND as its standby (child.hpp)
//     guest attach ...                              as `supervise`, with the channel on standard input and output
//     guest adopt                                   as `supervise`, with the standby that the zygote forked
//     guest open                                    starts a supervisor behind a mailbox in the guest's own folder
//     guest put NUMBER BASE64                       sends one message to that supervisor
//     guest take NUMBER WAIT_S                      prints one message from that supervisor
//     guest kills                                   prints the number of out-of-memory kills since `open`
#include <unistd.h>

#include <cstdio>
#include <span>
#include <string_view>

#include "guest/layout.hpp"
#include "guest/mailbox.hpp"
#include "guest/spawn_loop.hpp"
#include "guest/supervise.hpp"
#include "guest/worker_socket.hpp"

namespace sandfleet {
namespace {

int use_mailbox(std::string_view mode, std::span<char*> argv) try {
  const std::string program = argv[0];
  const Mailbox mailbox(program.substr(0, program.rfind('/')));
  if (mode == "open") return mailbox.open();
  if (mode == "kills") return mailbox.print_memory_kills();
  if (argv.size() != 4) return 2;
  const std::uint64_t number = std::strtoull(argv[2], nullptr, 10);
  if (mode == "put") return mailbox.put(number, argv[3]);
  return mailbox.take(number, std::chrono::seconds(std::strtol(argv[3], nullptr, 10)));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}

}  // namespace
}  // namespace sandfleet

int main(int argc, char** argv) try {
  using namespace sandfleet;
  if (argc < 2) return 2;
  const std::string_view mode = argv[1];
  if (mode == "spawn") {
    argv[1] = argv[0];
    serve_spawn_requests(argv + 1, /*fork_caller=*/false);
  }
  if (mode == "open" || mode == "put" || mode == "take" || mode == "kills")
    return use_mailbox(mode, std::span(argv, argc));
  const auto prepare = [&] {
    return mode == "adopt" ? adopt_standby() : launch_standby(std::span(argv, argc).subspan(2));
  };
  if (mode == "attach") {
    GuestChannel channel({UniqueFd(STDIN_FILENO), UniqueFd(STDOUT_FILENO)});
    supervise(channel, prepare);
  } else {
    WorkerSocket worker;
    GuestChannel channel(WorkerSocket::take().value());
    supervise(channel, prepare, &worker);
  }
  return 0;
} catch (...) {
  return 1;  // The channel is broken, so there is nobody to tell.
}
