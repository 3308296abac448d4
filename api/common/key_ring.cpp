#include "api/common/key_ring.hpp"

#include "api/common/call.hpp"
#include "core/digest.hpp"

namespace sandfleet {
namespace {

constexpr const char* kAdminKeyId = "admin";

}  // namespace

KeyRing::KeyRing(std::string ledger_path, std::string admin_secret)
    : ledger_path_(std::move(ledger_path)), admin_secret_(std::move(admin_secret)) {
  hashes_[kAdminKeyId] = sha256(admin_secret_);
  for (const ApiKey& key : read_keys(ledger_path_)) {
    if (!key.revoked) accept(key);
  }
}

void KeyRing::accept(const ApiKey& key) {
  by_hash_[key.secret_hash] = key.caller;
  hashes_[key.caller.key_id] = key.secret_hash;
  revocations_.try_emplace(key.caller.key_id);
}

std::optional<std::string> KeyRing::secret_hash(const std::string& key_id) const {
  const auto found = hashes_.find(key_id);
  return found == hashes_.end() ? std::nullopt : std::optional(found->second);
}

std::stop_token KeyRing::revocation(const std::string& key_id) const {
  const auto found = revocations_.find(key_id);
  return found == revocations_.end() ? std::stop_token() : found->second.get_token();
}

// The lookup is by hash, so its timing reveals nothing about the secrets.
std::optional<Caller> KeyRing::identify(std::string_view secret) const {
  if (is_secret(secret, admin_secret_)) return Caller{kAdminKeyId, kOperator, Role::admin};
  const auto found = by_hash_.find(sha256(secret));
  return found == by_hash_.end() ? std::nullopt : std::optional(found->second);
}

Task<IssuedKey> KeyRing::issue(KeyRequest order, WallTime now) {
  IssuedKey issued;
  std::function<void()> job = [&] { issued = issue_key(ledger_path_, order, now); };
  co_await writer_.run(std::move(job));
  accept(issued.key);
  co_return issued;
}

Task<ApiKey> KeyRing::revoke(std::string id, WallTime now) {
  ApiKey key;
  std::function<void()> job = [&] { key = revoke_key(ledger_path_, id, now); };
  co_await writer_.run(std::move(job));
  by_hash_.erase(key.secret_hash);
  hashes_.erase(key.caller.key_id);
  if (const auto found = revocations_.find(id); found != revocations_.end()) found->second.request_stop();
  co_return key;
}

Task<std::vector<ApiKey>> KeyRing::list() {
  std::vector<ApiKey> keys;
  std::function<void()> job = [&] { keys = read_keys(ledger_path_); };
  co_await writer_.run(std::move(job));
  co_return keys;
}

}  // namespace sandfleet
