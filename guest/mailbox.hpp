// The channel for a sandbox that can be reached only by running commands in it. Each command carries one numbered
// message, sealed and then as base64. Repeating a command does no harm, so a lost reply loses nothing.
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

// Linux takes 128 KiB in one argument.
inline constexpr std::size_t kMostPutBytes = std::size_t{90} * 1024;
inline constexpr std::size_t kMostTakenBytes = std::size_t{256} * 1024;
inline constexpr int kExitGuestEnded = 3;
inline constexpr int kExitNetworkOpen = 4;

// What a mailbox is opened with. It is uploaded as a file beside the guest, because providers log commands and their
// variables, but not the contents of files.
struct MailboxSetup {
  static constexpr const char* kFileName = "setup";

  std::string key;                     // Seals this sandbox's messages.
  std::vector<std::string> variables;  // NAME=value, added to those that the provider sets.
  std::vector<std::string> argv;       // The supervisor's.
  ProbeTarget must_be_blocked;         // Without an address, nothing is probed.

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

// The guest's end. Each call is one command, and returns its exit code. Messages are numbered from 1.
class Mailbox {
 public:
  explicit Mailbox(std::string folder);

  // Leaves the supervisor running, with the channel on its standard streams, and takes the first message.
  [[nodiscard]] int open() const;

  [[nodiscard]] int put(std::uint64_t number, std::string_view base64) const;

  // Prints nothing if there is no message within `wait`.
  [[nodiscard]] int take(std::uint64_t number, std::chrono::seconds wait) const;

  // Prints how many processes the kernel has killed for want of memory since the mailbox was opened.
  [[nodiscard]] int print_memory_kills() const;

 private:
  [[noreturn]] void become_supervisor(int input, int output) const;
  [[nodiscard]] bool read_message(std::uint64_t number, std::chrono::seconds wait, std::string& message) const;

  std::string folder_;
  MailboxSetup setup_;
};

}  // namespace sandfleet
