// The channel for a cloud sandbox, which the daemon can reach only by running commands in it. Each command carries one
// numbered message, encrypted and then in base64. Repeating a command does no harm, so a lost reply loses nothing.
// backends/cloud/relay.cpp is the daemon's end.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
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

// The settings of a mailbox. They are uploaded as a file beside the guest, because providers log commands and their
// variables, but not the contents of files.
struct MailboxSetup {
  static constexpr const char* kFileName = "setup";

  std::string key;                     // Encrypts this sandbox's messages.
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
// state is in files in `folder`. Messages are numbered from 1.
class Mailbox {
 public:
  explicit Mailbox(std::string folder);

  // Starts the supervisor in the background, with FIFOs as its channel, and prints its first message.
  [[nodiscard]] int open() const;

  // Passes a message to the supervisor. A number that has been delivered already is ignored.
  [[nodiscard]] int put(std::uint64_t number, std::string_view base64) const;

  // Prints the supervisor's message with this number, or nothing if no message comes within `wait`.
  [[nodiscard]] int take(std::uint64_t number, std::chrono::seconds wait) const;

  // Prints how many processes the OOM killer has ended since the mailbox was opened.
  [[nodiscard]] int print_memory_kills() const;

 private:
  [[noreturn]] void become_supervisor(int input, int output) const;
  [[nodiscard]] bool read_message(std::uint64_t number, std::chrono::seconds wait, std::string& message) const;

  std::string folder_;
  MailboxSetup setup_;
};

}  // namespace sandfleet
