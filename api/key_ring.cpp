#include "api/key_ring.hpp"

#include "api/call.hpp"
#include "core/digest.hpp"

namespace sandfleet {

KeyRing::KeyRing(std::string ledger_path, std::string admin_secret)
    : ledger_path_(std::move(ledger_path)), admin_secret_(std::move(admin_secret)) {
  for (const ApiKey& key : read_keys(ledger_path_)) {
    if (!key.revoked) by_hash_[key.secret_hash] = key.caller;
  }
}

// The time that a lookup takes can tell only of hashes.
std::optional<Caller> KeyRing::identify(std::string_view secret) const {
  if (is_secret(secret, admin_secret_)) return Caller{"admin", kOperator, Role::admin};
  const auto found = by_hash_.find(sha256(secret));
  return found == by_hash_.end() ? std::nullopt : std::optional(found->second);
}

Task<IssuedKey> KeyRing::issue(KeyOrder order, WallTime now) {
  IssuedKey issued;
  std::function<void()> job = [&] { issued = issue_key(ledger_path_, order, now); };
  co_await writer_.run(std::move(job));
  by_hash_[issued.key.secret_hash] = issued.key.caller;
  co_return issued;
}

Task<ApiKey> KeyRing::revoke(std::string id, WallTime now) {
  ApiKey key;
  std::function<void()> job = [&] { key = revoke_key(ledger_path_, id, now); };
  co_await writer_.run(std::move(job));
  by_hash_.erase(key.secret_hash);
  co_return key;
}

Task<std::vector<ApiKey>> KeyRing::list() {
  std::vector<ApiKey> keys;
  std::function<void()> job = [&] { keys = read_keys(ledger_path_); };
  co_await writer_.run(std::move(job));
  co_return keys;
}

}  // namespace sandfleet
