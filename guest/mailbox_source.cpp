#include "guest/mailbox_source.hpp"

#include <sys/stat.h>

#include <utility>

#include "guest/mailbox.hpp"

namespace sandfleet {
namespace {

constexpr std::chrono::seconds kBetweenLooks{1};

// Longer than a daemon goes without a `take` before it gives the sandbox up: see backends/cloud/relay.cpp.
constexpr std::chrono::seconds kLongestSilence{90};

}  // namespace

MailboxSource::MailboxSource(const std::string& folder, int first_output)
    : HandoverSocket(folder, first_output), channel_file_(folder + kChannelFile) {}

void MailboxSource::watch(PollSet& poll) const {
  HandoverSocket::watch(poll);
  if (has_daemon_) poll.wake_within(kBetweenLooks);
}

std::optional<ChannelEnds> MailboxSource::proceed(const PollSet& poll) {
  const SteadyTime now = std::chrono::steady_clock::now();
  if (std::optional<ChannelEnds> ends = HandoverSocket::proceed(poll)) {
    has_daemon_ = true;
    last_heard_ = now;
    return ends;
  }
  if (!has_daemon_ || now < next_look_) return std::nullopt;
  next_look_ = now + kBetweenLooks;
  if (!is_daemon_gone(now)) return std::nullopt;
  has_daemon_ = false;
  return ChannelEnds();
}

// Only a change of the stamp counts, and not its value, because the sandbox's date may be stepped.
bool MailboxSource::is_daemon_gone(SteadyTime now) {
  struct stat file{};
  if (::stat(channel_file_.c_str(), &file) != 0) return false;
  if (std::exchange(last_stamp_, file.st_mtime) != file.st_mtime) last_heard_ = now;
  return file.st_mtime == kStampOfLeaving || now - last_heard_ > kLongestSilence;
}

}  // namespace sandfleet
