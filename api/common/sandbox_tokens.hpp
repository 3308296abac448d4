// A token opens one sandbox's commands and files in place of an API key, and signs URLs for them. Each key gets a
// token of its own for a sandbox, so that revoking the key revokes its tokens and no others.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/common/key_ring.hpp"

namespace sandfleet {

class LongLivedSandbox;

// The sandbox that a token opens, and the key that the token was issued to.
struct SandboxAccess {
  std::shared_ptr<LongLivedSandbox> sandbox;
  std::string key_id;
};

// A URL's signature is a hash of `before`, the token and `after`.
struct UrlSignature {
  std::string value;
  std::string before;
  std::string after;
};

// Issues and checks the tokens of all long-lived sandboxes. ApiState owns the one instance.
class SandboxTokens {
 public:
  explicit SandboxTokens(const KeyRing& keys) : keys_(keys) {}

  // The same key always gets the same token for a sandbox.
  [[nodiscard]] std::string issue(const std::shared_ptr<LongLivedSandbox>& sandbox, const std::string& key_id);

  // The key's token for whatever has that secret. A volume's token is one of these too, and signs no URLs.
  [[nodiscard]] std::string token_for(const std::string& sandbox_secret, const std::string& key_id) const;

  // The id of the key that the token was issued to. Nothing if the token is not for the sandbox with that secret, or
  // if the key is not in force.
  [[nodiscard]] std::optional<std::string> verify(std::string_view token, const std::string& sandbox_secret) const;

  // Whether `text` has the form of a token, from a key that is in force.
  [[nodiscard]] bool may_be_token(std::string_view text) const;

  // A signature of `claim` that ends with the key's token for the sandbox, and does not give that token away.
  [[nodiscard]] std::string sign(const std::string& sandbox_secret, const std::string& key_id,
                                 std::string_view claim) const;

  // A signed URL does not name its sandbox, so this tries each token that is in force.
  [[nodiscard]] std::optional<SandboxAccess> find_signer(const UrlSignature& signature) const;

 private:
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> sandbox_if_in_force(
      const std::string& token, const std::weak_ptr<LongLivedSandbox>& issued_for) const;

  const KeyRing& keys_;
  std::map<std::string, std::weak_ptr<LongLivedSandbox>> issued_;
  std::size_t count_after_pruning_ = 0;
};

}  // namespace sandfleet
