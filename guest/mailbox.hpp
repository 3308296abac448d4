// The channel for a sandbox that can be reached only by running commands in it. Each command carries one numbered
// message as base64. Repeating one does no harm, so a lost reply loses nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandfleet {

// Linux takes 128 KiB in one argument.
inline constexpr std::size_t kMostPutBytes = std::size_t{90} * 1024;
inline constexpr std::size_t kMostTakenBytes = std::size_t{256} * 1024;
inline constexpr int kTakeWaitS = 20;
inline constexpr int kExitGuestEnded = 3;

// These return the command's exit code. Messages are numbered from 1.
class Mailbox {
 public:
  explicit Mailbox(std::string folder) : folder_(std::move(folder)) {}

  // Leaves `argv` running, with the channel on its standard streams, and takes the first message.
  [[nodiscard]] int open(char** argv) const;

  [[nodiscard]] int put(std::uint64_t number, std::string_view base64) const;

  // Prints nothing if there is none within `kTakeWaitS`.
  [[nodiscard]] int take(std::uint64_t number) const;

 private:
  std::string folder_;
};

}  // namespace sandfleet
