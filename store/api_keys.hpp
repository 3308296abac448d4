// The tenants' API keys, of which the ledger has only hashes. These calls block, sync what they write, and throw on
// failure.
#pragma once

#include <optional>
#include <vector>

#include "core/caller.hpp"
#include "core/time.hpp"

namespace sandfleet {

struct ApiKey {
  Caller caller;
  std::string secret_hash;
  std::string name;
  WallTime created;
  std::optional<WallTime> revoked;
};

// A request for a new key.
struct KeyRequest {
  std::string tenant;  // May be empty if the role is admin, which then means the operator.
  std::string role;
  std::string name;
};

// A new key with its secret, which is stored nowhere.
struct IssuedKey {
  ApiKey key;
  std::string secret;
};

// Throws Refused if the tenant, the role or the name is invalid. The ledger's file must exist.
[[nodiscard]] IssuedKey issue_key(const std::string& ledger_path, KeyRequest request, WallTime now);

// Throws Refused if there is no such key.
ApiKey revoke_key(const std::string& ledger_path, const std::string& id, WallTime now);

// Oldest first.
[[nodiscard]] std::vector<ApiKey> read_keys(const std::string& ledger_path);

}  // namespace sandfleet
