#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <vector>

#include "os/error.hpp"

namespace sandfleet {

// The descriptors and the timeout for one call of poll. The supervisor refills the set on each pass of its loop.
class PollSet {
 public:
  void clear() {
    entries_.clear();
    timeout_.reset();
  }

  void watch(int fd, short events) {
    if (fd < 0) return;
    // poll takes no more entries than a process may have descriptors, so a stream's reading and writing share one.
    if (entries_.empty() || entries_.back().fd != fd) entries_.push_back({.fd = fd});
    entries_.back().events = static_cast<short>(entries_.back().events | events);
  }

  void wake_within(std::chrono::nanoseconds time) { timeout_ = std::min(time, timeout_.value_or(time)); }

  void wait() {
    const auto nanoseconds = timeout_.value_or(std::chrono::nanoseconds(0)).count();
    const timespec limit{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
    checked(TEMP_FAILURE_RETRY(::ppoll(entries_.data(), entries_.size(), timeout_ ? &limit : nullptr, nullptr)),
            "poll");
  }

  [[nodiscard]] bool is_ready(int fd) const {
    return std::ranges::any_of(entries_, [fd](const pollfd& entry) { return entry.fd == fd && entry.revents != 0; });
  }

 private:
  std::vector<pollfd> entries_;
  std::optional<std::chrono::nanoseconds> timeout_;
};

}  // namespace sandfleet
