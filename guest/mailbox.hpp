// The channel for a cloud sandbox, which the daemon can reach only by running commands in it. Each command carries one
// numbered message, encrypted and then in base64. Repeating a command does no harm, so a lost reply loses nothing.
// backends/cloud/relay.cpp is the daemon's end.
//
// Each daemon that has the sandbox has a channel of its own, with its own id, key and numbering. A command names its
// channel, so that one which a dead daemon left on its way does no harm.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "guest/frame.hpp"
#include "guest/network_probe.hpp"

namespace sandfleet {

// Linux allows 128 KiB in one argument, and base64 adds a third.
inline constexpr std::size_t kMostPutBytes = std::size_t{90} * 1024;
inline constexpr std::size_t kMostTakenBytes = std::size_t{256} * 1024;
inline constexpr int kExitGuestEnded = 3;
inline constexpr int kExitNetworkOpen = 4;
inline constexpr int kExitOtherChannel = 5;

using ChannelId = std::uint64_t;
inline constexpr ChannelId kFirstChannel = 0;

// The file in the mailbox's folder that has the present channel. Its time of change, the stamp, tells the supervisor
// whether a daemon is there: each `take` sets it to now, and `leave` to `kStampOfLeaving`.
inline constexpr const char* kChannelFile = "/channel";
inline constexpr std::time_t kStampOfLeaving = 1;

// The settings of a mailbox. They are uploaded as a file beside the guest, because providers log commands and their
// variables, but not the contents of files.
struct MailboxSetup {
  static constexpr const char* kFileName = "setup";

  std::string key;                     // Encrypts the first channel's messages, and the keys of later channels.
  std::vector<std::string> variables;  // NAME=value, added to those that the provider sets.
  std::vector<std::string> argv;       // The supervisor's command line.
  ProbeTarget must_be_blocked;         // If it has no address, the network is not probed.

  [[nodiscard]] std::string encode() const {
    PayloadWriter writer;
    writer.text(key).list(variables).list(argv).text(must_be_blocked.host).text(must_be_blocked.socket_address);
    return writer.bytes();
  }

  [[nodiscard]] static MailboxSetup decode(std::string_view bytes) {
    PayloadReader reader(bytes);
    return {reader.text(), reader.list(), reader.list(), {reader.text(), reader.text()}};
  }
};

// The guest's end of the mailbox. Each command is a new process that makes one call and exits with the result, so all
// state is in files in `folder`. A channel's messages are numbered from 1. A call for any channel but the present one
// gives `kExitOtherChannel`.
class Mailbox {
 public:
  explicit Mailbox(std::string folder);

  // Starts the supervisor in the background, with FIFOs as its channel, and prints its first message.
  [[nodiscard]] int open() const;

  // Passes a message to the supervisor. A number that has been delivered already is ignored.
  [[nodiscard]] int put(ChannelId channel, std::uint64_t number, std::string_view base64) const;

  // Prints the supervisor's message with this number, or nothing if no message comes within `wait`.
  [[nodiscard]] int take(ChannelId channel, std::uint64_t number, std::chrono::seconds wait) const;

  // Tells the supervisor that nobody will collect its output on this channel.
  [[nodiscard]] int leave(ChannelId channel) const;

  // Replaces the present channel by `next`, whose id must be new. `base64` is the key of `next` and then the
  // supervisor's secret, sealed with that id as the number. If `present` is wrong, this prints the right id.
  [[nodiscard]] int reopen(ChannelId present, ChannelId next, std::string_view base64) const;

  // Prints how many processes the OOM killer has ended since the mailbox was opened.
  [[nodiscard]] int print_memory_kills() const;

 private:
  [[noreturn]] void become_supervisor(int input, int output) const;

  std::string folder_;
  MailboxSetup setup_;
};

}  // namespace sandfleet
