// The guest: our program inside a sandbox. Its first argument chooses its role.
//
//     guest spawn ARG...                            a base's PID 1; each sandbox runs `guest ARG...`
//     guest supervise [[NAME=value]... COMMAND...]  a sandbox's supervisor, with COMMAND as its standby (child.hpp)
//     guest attach ...                              as `supervise`, with the channel on standard input and output
//     guest attach-mailbox ...                      as `attach`, where those streams lead to a mailbox
//     guest adopt                                   as `supervise`, with the standby that the zygote forked
//     guest serve-files                             a volume's file server, with the channel on descriptor 3
//     guest hand-over                               makes its standard streams the channel of `guest attach`
//     guest open                                    starts a supervisor behind a mailbox in the guest's own folder
//     guest put CHANNEL NUMBER BASE64               sends one message to that supervisor
//     guest take CHANNEL NUMBER WAIT_S              prints one message from that supervisor
//     guest leave CHANNEL                           tells that supervisor that its daemon is leaving
//     guest reopen CHANNEL NEW_CHANNEL BASE64       gives that supervisor a new channel, for a later daemon
//     guest kills                                   prints the number of out-of-memory kills since `open`
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "guest/handover.hpp"
#include "guest/layout.hpp"
#include "guest/mailbox.hpp"
#include "guest/mailbox_source.hpp"
#include "guest/spawn_loop.hpp"
#include "guest/supervise.hpp"
#include "guest/upload_draft.hpp"
#include "guest/worker_socket.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// The channel leaves the standard streams, because a kept sandbox outlives it. Once closed, their numbers would be
// given to a child's pipes, and clash with the streams that the child is given.
ChannelEnds take_standard_streams() {
  const auto move = [](int stream) {
    UniqueFd moved(checked(::fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "fcntl"));
    checked(::dup2(open_file("/dev/null", O_RDWR).get(), stream), "dup2");
    return moved;
  };
  return {move(STDIN_FILENO), move(STDOUT_FILENO)};
}

int use_mailbox(const std::string& folder, std::string_view mode, std::span<char*> words) try {
  const auto number = [words](std::size_t index) { return std::strtoull(words[index], nullptr, 10); };
  const Mailbox mailbox(folder);
  if (mode == "open") return mailbox.open();
  if (mode == "kills") return mailbox.print_memory_kills();
  if (mode == "leave" && words.size() == 1) return mailbox.leave(number(0));
  if (words.size() != 3) return 2;
  if (mode == "put") return mailbox.put(number(0), number(1), words[2]);
  if (mode == "take") return mailbox.take(number(0), number(1), std::chrono::seconds(number(2)));
  return mode == "reopen" ? mailbox.reopen(number(0), number(1), words[2]) : 2;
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
  const std::span words = std::span(argv, argc).subspan(2);
  const auto prepare = [&] { return mode == "adopt" ? adopt_standby() : launch_standby(words); };
  if (mode == "supervise" || mode == "adopt") {
    GuestChannel channel(WorkerSocket::take_first());
    WorkerSocket worker(channel);
    supervise(channel, prepare, &worker, inherit_network());
    return 0;
  }
  if (mode == "serve-files") {
    link_drafts_through(layout::kOwnDescriptorsFd);
    GuestChannel channel({.input = UniqueFd(layout::kParentFd)});
    supervise(channel, prepare);
    return 0;
  }
  const std::string_view program = argv[0];
  const std::string folder(program.substr(0, program.rfind('/')));
  if (mode == "hand-over") return hand_over_standard_streams(folder);
  if (mode != "attach" && mode != "attach-mailbox") return use_mailbox(folder, mode, words);
  ChannelEnds ends = take_standard_streams();
  const std::unique_ptr<ChannelSource> later_channels =
      mode == "attach" ? std::make_unique<HandoverSocket>(folder, ends.output.get())
                       : std::make_unique<MailboxSource>(folder, ends.output.get());
  GuestChannel channel(std::move(ends));
  supervise(channel, prepare, later_channels.get());
  return 0;
} catch (...) {
  return 1;  // The channel is broken, so there is nobody to tell.
}
