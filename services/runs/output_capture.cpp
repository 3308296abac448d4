#include "services/runs/output_capture.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace sandfleet {
namespace {

constexpr std::size_t kMostContinuationBytes = 3;

int leading_ones(char byte) { return std::countl_one(static_cast<unsigned char>(byte)); }

bool is_continuation(char byte) { return leading_ones(byte) == 1; }

// The length of `text` less a last character that is not all there.
std::size_t whole_characters(std::string_view text) {
  for (std::size_t back = 1; back <= std::min(kMostContinuationBytes, text.size()); ++back) {
    const char byte = text[text.size() - back];
    if (!is_continuation(byte)) return std::cmp_greater(leading_ones(byte), back) ? text.size() - back : text.size();
  }
  return text.size();
}

}  // namespace

std::string OutputCapture::add(OutputStream stream, std::string_view bytes) {
  Kept& kept = streams_[static_cast<std::size_t>(stream)];
  kept.written += bytes.size();
  std::string text = std::exchange(kept.partial_character, {}).append(bytes);

  const std::size_t room = is_head_full_ ? 0 : (allowance_ / 2) - passed_on();
  is_head_full_ = is_head_full_ || text.size() > room;
  const std::string_view fitting = std::string_view(text).substr(0, room);
  const std::size_t head = is_text_ ? whole_characters(fitting) : fitting.size();
  kept.passed_on += head;
  if (is_head_full_) {
    keep_in_tail(kept, std::string_view(text).substr(head));
  } else {
    kept.partial_character = text.substr(head);
  }
  text.resize(head);
  return text;
}

void OutputCapture::keep_in_tail(Kept& kept, std::string_view bytes) const {
  const std::size_t room = allowance_ - passed_on();
  // Dropping the start moves all the rest, so it is done rarely.
  if (kept.tail.size() > room + (room / 2)) kept.tail.erase(0, kept.tail.size() - room);
  kept.tail += bytes;
}

std::array<OutputCapture::Ending, 2> OutputCapture::finish() {
  for (Kept& kept : streams_) keep_in_tail(kept, kept.partial_character);
  const std::size_t room = allowance_ - passed_on();
  // Each stream is sure of half, so that a flood of output cannot push out a traceback.
  const std::size_t for_errors = std::min(streams_[1].tail.size(), room - std::min(streams_[0].tail.size(), room / 2));
  const std::array shares{std::min(streams_[0].tail.size(), room - for_errors), for_errors};

  std::array<Ending, 2> endings;
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    const Kept& kept = streams_[index];
    const std::size_t held_back = kept.written - kept.passed_on;
    std::string tail = kept.tail.substr(kept.tail.size() - shares[index]);
    if (is_text_ && tail.size() < held_back) {
      const auto whole = std::ranges::find_if_not(tail, is_continuation) - tail.begin();
      tail.erase(0, std::min<std::size_t>(whole, kMostContinuationBytes));
    }
    endings[index] = {static_cast<std::int64_t>(kept.passed_on), static_cast<std::int64_t>(held_back - tail.size()),
                      std::move(tail)};
  }
  return endings;
}

}  // namespace sandfleet
