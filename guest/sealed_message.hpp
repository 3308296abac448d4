// Authenticated encryption ("sealing") of messages to and from a guest. A mailbox's messages travel in command lines
// and in commands' output, and a provider may log both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

inline constexpr std::size_t kMessageKeyBytes = 32;

// A message's direction and number are its nonce, so one key must never seal two texts under the same label.
struct MessageLabel {
  enum class Direction : std::uint8_t { to_guest, from_guest, new_channel };

  Direction direction;
  std::uint64_t number;
};

// Both functions throw std::invalid_argument if the key's size is not `kMessageKeyBytes`.
[[nodiscard]] std::string seal_message(std::string_view key, MessageLabel label, std::string_view text);

// Returns nothing if the message was changed or truncated, or was sealed with another key or label.
[[nodiscard]] std::optional<std::string> unseal_message(std::string_view key, MessageLabel label,
                                                        std::string_view sealed);

}  // namespace sandfleet
