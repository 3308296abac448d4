#pragma once

#include <unordered_map>

#include "async/workers.hpp"
#include "core/outcome.hpp"
#include "store/api_keys.hpp"

namespace sandfleet {

// The keys that open the API. A change is in the ledger before it is in force, and in force before its reply.
class KeyRing {
 public:
  KeyRing(std::string ledger_path, std::string admin_secret);

  // Nothing for a key that is unknown or revoked.
  [[nodiscard]] std::optional<Caller> identify(std::string_view secret) const;

  // These throw Refused.
  [[nodiscard]] Task<IssuedKey> issue(KeyOrder order, WallTime now);
  [[nodiscard]] Task<ApiKey> revoke(std::string id, WallTime now);
  [[nodiscard]] Task<std::vector<ApiKey>> list();

 private:
  std::string ledger_path_;
  std::string admin_secret_;
  std::unordered_map<std::string, Caller> by_hash_;
  Workers writer_{1};
};

}  // namespace sandfleet
