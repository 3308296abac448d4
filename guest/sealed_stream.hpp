// Encryption for a pod's channel, which crosses the cluster's network. A record is a size and a sealed message.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "guest/sealed_message.hpp"

namespace sandfleet {

// Derives the first channel's key. The secret crosses the network and the key share is in the pod's spec, so reading
// only one of the two does not reveal the key.
[[nodiscard]] std::string channel_key(std::string_view secret, std::string_view key_share);

// What both ends derive for a later connection to a kept pod, from the secret that the pod was kept with and a random
// challenge of each. So neither end can be made to accept an old proof, or to use an old key again.
struct LaterSecrets {
  static constexpr std::size_t kChallengeBytes = 32;
  static constexpr std::size_t kProofBytes = 32;

  std::string proof;  // The daemon sends this. It tells nothing of the key.
  std::string key;
};
[[nodiscard]] LaterSecrets later_secrets(std::string_view secret, std::string_view guests_challenge,
                                         std::string_view daemons_challenge);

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

  [[nodiscard]] bool has_passed_an_empty_record() const { return has_passed_an_empty_record_; }

 private:
  std::string key_;
  MessageLabel next_;
  std::string unfinished_;
  bool has_passed_an_empty_record_ = false;
};

}  // namespace sandfleet
