#include "net/stream_mask.hpp"

#include <algorithm>
#include <cstring>

namespace sandfleet {
namespace {

// How much of the end of `text` is the start of `secret`, short of all of it.
std::size_t begun_bytes(std::string_view text, std::string_view secret) {
  text.remove_prefix(text.size() - std::min(text.size(), secret.size() - 1));
  for (auto at = text.find(secret.front()); at != std::string_view::npos; at = text.find(secret.front(), at + 1)) {
    if (secret.starts_with(text.substr(at))) return text.size() - at;
  }
  return 0;
}

}  // namespace

std::string StreamMask::take(std::string_view piece, bool is_last) {
  const std::string_view text = held_.append(piece);
  std::string masked = std::move(held_masked_.append(piece));
  std::size_t kept = 0;
  for (const std::string& secret : secrets_) {
    for (std::size_t at = 0; at < text.size(); at += secret.size()) {
      const auto* found = static_cast<const char*>(::memmem(&text[at], text.size() - at, secret.data(), secret.size()));
      if (found == nullptr) break;
      at = found - text.data();
      masked.replace(at, secret.size(), secret.size(), '*');
    }
    if (!is_last) kept = std::max(kept, begun_bytes(text, secret));
  }
  const std::size_t passed = text.size() - kept;
  held_.erase(0, passed);
  held_masked_ = masked.substr(passed);
  masked.resize(passed);
  return masked;
}

}  // namespace sandfleet
