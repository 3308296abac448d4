// The tenants' keys, of which the ledger has only hashes. These block, sync what they write, and throw on failure.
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

struct KeyOrder {
  std::string tenant;  // Empty for the operator's, if the role is admin.
  std::string role;
  std::string name;
};

struct IssuedKey {
  ApiKey key;
  std::string secret;
};

// Throws Refused for an order that makes no sense. It makes the ledger if there is none.
[[nodiscard]] IssuedKey issue_key(const std::string& ledger_path, KeyOrder order, WallTime now);

// Throws Refused if there is no such key.
ApiKey revoke_key(const std::string& ledger_path, const std::string& id, WallTime now);

// Oldest first.
[[nodiscard]] std::vector<ApiKey> read_keys(const std::string& ledger_path);

}  // namespace sandfleet
