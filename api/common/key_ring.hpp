#pragma once

#include <stop_token>
#include <unordered_map>

#include "async/thread_pool.hpp"
#include "core/outcome.hpp"
#include "store/api_keys.hpp"

namespace sandfleet {

// The keys that open the API. A change is written to the ledger before it takes effect, and takes effect before the
// call that makes it completes. ApiState owns the one instance.
class KeyRing {
 public:
  KeyRing(std::string ledger_path, std::string admin_secret);

  // Returns nothing for a key that is unknown or revoked.
  [[nodiscard]] std::optional<Caller> identify(std::string_view secret) const;

  // The hash of a key's secret. Nothing for a key that is unknown or revoked.
  [[nodiscard]] std::optional<std::string> secret_hash(const std::string& key_id) const;

  // A token that stops when the key is revoked. Whatever works on a key's behalf must end then.
  [[nodiscard]] std::stop_token revocation(const std::string& key_id) const;

  // These throw Refused.
  [[nodiscard]] Task<IssuedKey> issue(KeyRequest order, WallTime now);
  [[nodiscard]] Task<ApiKey> revoke(std::string id, WallTime now);
  [[nodiscard]] Task<std::vector<ApiKey>> list();

 private:
  void accept(const ApiKey& key);

  std::string ledger_path_;
  std::string admin_secret_;
  std::unordered_map<std::string, Caller> by_hash_;
  std::unordered_map<std::string, std::string> hashes_;            // By id, for each key that is in force.
  std::unordered_map<std::string, std::stop_source> revocations_;  // By id, for each key that this daemon has accepted.
  ThreadPool writer_{1};
};

}  // namespace sandfleet
