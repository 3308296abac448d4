// How a later daemon reaches the supervisor of a container or a cloud sandbox. The daemon runs the guest there once
// more, and that process hands the two ends of a new channel to the supervisor, over an abstract Unix socket. The
// sandbox's programs can reach the socket too, so a channel counts only if it comes with the daemons' secret.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "guest/channel_source.hpp"

namespace sandfleet {

inline constexpr std::size_t kHandoverSecretBytes = 64;

// What `hand_over_standard_streams` prints before it reads the secret. An engine reports a failure to run a command as
// that command's output, which must not be taken for frames.
inline constexpr std::string_view kHandoverGreeting = "sandfleet handover\n";

// The supervisor's end. `name` is the guest's folder, which is unique in the sandbox.
class HandoverSocket : public ChannelSource {
 public:
  // `first_output` is the descriptor on which the first channel is written.
  HandoverSocket(std::string name, int first_output) : name_(std::move(name)), first_output_(first_output) {}

  void open(const std::string& secret) override;
  void watch(PollSet& poll) const override;
  std::optional<ChannelEnds> proceed(const PollSet& poll) override;

 private:
  std::string name_;
  int first_output_;
  std::string secret_;
  UniqueFd socket_;
  UniqueFd lifeline_;  // Held until the next handover.
};

// `descriptors` are the channel's input, its output, and optionally a lifeline, which the supervisor closes once it has
// no more use for the channel. Returns false if the supervisor has ended.
[[nodiscard]] bool hand_over(std::string_view name, std::string_view secret, std::span<const int> descriptors);

// Hands over this process's standard input and output, with the secret that comes first on that input. It then waits
// for the channel's end, because a container engine closes the streams of a command that has exited.
[[nodiscard]] int hand_over_standard_streams(std::string_view name);

}  // namespace sandfleet
