#include "cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "report/text.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

constexpr auto kQuietAtFirst = 500ms;
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string_view activity)
    : activity_(printable(activity)),
      is_terminal_(isatty(STDERR_FILENO) == 1),
      start_(Clock::now()),
      next_(start_ + kQuietAtFirst) {}

Progress::~Progress() {
  if (is_shown_ && is_terminal_) std::fputs(kEraseLine, stderr);
}

void Progress::update(std::size_t done, std::size_t total) {
  const Clock::time_point now = Clock::now();
  if (now < next_) return;
  next_ = now + (is_terminal_ ? 100ms : 2s);
  is_shown_ = true;
  const std::string line = total == 0 ? fmt::format("{}: {} s so far", activity_, (now - start_) / 1s)
                                      : fmt::format("{}: {}%", activity_, std::min(done, total) * 100 / total);
  std::fputs((is_terminal_ ? kEraseLine + line : line + '\n').c_str(), stderr);
}

}  // namespace sandfleet
