#include "services/tools/truncation.hpp"

#include <algorithm>
#include <string_view>

namespace sandfleet {

bool truncate_to(std::string& text, std::size_t most_bytes) {
  if (text.size() <= most_bytes) return false;
  std::size_t end = most_bytes;
  while (end > 0 && most_bytes - end < 3 && (text[end] & 0xc0) == 0x80) --end;
  text.resize(end);
  return true;
}

std::string joined_at_gap(std::string head, const std::string& tail) {
  constexpr std::string_view kGapMark = "\n[... output left out ...]\n";
  truncate_to(head, head.size() - std::min(head.size(), kGapMark.size()));
  head += kGapMark;
  head += tail;
  return head;
}

}  // namespace sandfleet
