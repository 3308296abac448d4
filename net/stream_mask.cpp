#include "net/stream_mask.hpp"

#include <algorithm>
#include <cstring>

namespace sandfleet {
namespace {

// How much of the end of `text` could begin any secret of `secret_bytes`.
std::size_t doubtful_bytes(std::string_view text, std::size_t secret_bytes) {
  text.remove_prefix(text.size() - std::min(text.size(), secret_bytes - 1));
  return std::find(text.rbegin(), text.rend(), '\n') - text.rbegin();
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
    if (!is_last) kept = std::max(kept, doubtful_bytes(text, secret.size()));
  }
  const std::size_t passed = text.size() - kept;
  held_.erase(0, passed);
  held_masked_ = masked.substr(passed);
  masked.resize(passed);
  return masked;
}

}  // namespace sandfleet
