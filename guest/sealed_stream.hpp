// Encryption for a pod's channel, which crosses the cluster's network. A record is a size and a sealed message.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "guest/sealed_message.hpp"

namespace sandfleet {

// Derives the channel's key. The secret crosses the network and the key share is in the pod's spec, so reading only one
// of the two does not reveal the key.
[[nodiscard]] std::string channel_key(std::string_view secret, std::string_view key_share);

// Seals or unseals the records of one direction of the channel, and counts them. Each end has one for each direction.
class SealedStream {
 public:
  static constexpr std::size_t kMostTextBytes = 65'536;
  static constexpr std::size_t kEmptyRecordBytes = 20;

  SealedStream(std::string key, MessageLabel::Direction direction) : key_(std::move(key)), next_{direction, 0} {}

  // Returns the next record. `text` may have at most `kMostTextBytes`.
  [[nodiscard]] std::string seal(std::string_view text);

  // Returns the text of every record that `bytes` completes. Throws if a record is forged or out of order.
  [[nodiscard]] std::string unseal(std::string_view bytes);

  [[nodiscard]] bool has_passed_a_record() const { return next_.number > 0; }

 private:
  std::string key_;
  MessageLabel next_;
  std::string unfinished_;
};

}  // namespace sandfleet
