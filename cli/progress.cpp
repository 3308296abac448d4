#include "cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/bytes.hpp"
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
  if (!is_due()) return;
  show(total == 0 ? fmt::format("{} s so far", (Clock::now() - start_) / 1s)
                  : fmt::format("{}%", std::min(done, total) * 100 / total));
}

void Progress::update_bytes(std::int64_t bytes) {
  if (bytes < kMiB) return update(0, 0);
  if (is_due()) show(fmt::format("{} MiB in {} s", bytes / kMiB, (Clock::now() - start_) / 1s));
}

bool Progress::is_due() {
  const Clock::time_point now = Clock::now();
  if (now < next_) return false;
  next_ = now + (is_terminal_ ? 100ms : 2s);
  is_shown_ = true;
  return true;
}

void Progress::show(const std::string& state) const {
  const std::string line = activity_ + ": " + state;
  std::fputs((is_terminal_ ? kEraseLine + line : line + '\n').c_str(), stderr);
}

}  // namespace sandfleet
