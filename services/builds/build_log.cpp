#include "services/builds/build_log.hpp"

#include <algorithm>
#include <utility>

#include "core/bytes.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostLogWeight = kMiB;
constexpr std::size_t kMostLineBytes = 4 * kKiB;
constexpr std::size_t kLatestLinesKept = 50;

}  // namespace

void BuildLog::add(std::string text) {
  if (text.size() > kMostLineBytes) text = text.substr(0, kMostLineBytes);
  Line line{clock_.wall_time(), std::move(text)};
  if (weight_ < kMostLogWeight) {
    weight_ += sizeof line + line.text.size();
    lines_.push_back(std::move(line));
    if (weight_ >= kMostLogWeight)
      lines_.push_back({clock_.wall_time(), "The log is full. Its last lines follow when the build ends."});
    return;
  }
  latest_.push_back(std::move(line));
  if (latest_.size() > kLatestLinesKept) latest_.pop_front();
}

void BuildLog::close() {
  for (Line& line : std::exchange(latest_, {})) lines_.push_back(std::move(line));
}

std::span<const BuildLog::Line> BuildLog::lines(std::size_t first, std::size_t most) const {
  const std::span<const Line> rest = std::span(lines_).subspan(std::min(first, lines_.size()));
  return rest.first(std::min(most, rest.size()));
}

std::vector<std::string> LineCutter::cut(std::string_view output) {
  std::vector<std::string> lines;
  for (const char byte : output) {
    const bool is_break = byte == '\n' || byte == '\r';
    if (!is_break) unfinished_ += byte;
    if (is_break ? !unfinished_.empty() : unfinished_.size() == kMostLineBytes)
      lines.push_back(std::exchange(unfinished_, {}));
  }
  return lines;
}

}  // namespace sandfleet
