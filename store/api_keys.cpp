#include "store/api_keys.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.hpp"
#include "core/outcome.hpp"
#include "core/template.hpp"
#include "os/random.hpp"
#include "store/migrations.hpp"
#include "store/one_off_writer.hpp"
#include "store/snapshot.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostNameBytes = 200;

Role role_named(std::string_view name) {
  const auto* found = std::ranges::find(kRoleNames, name);
  if (found == kRoleNames.end()) throw Refused(RefusalCode::invalid_field, "role: must be run, costs or admin");
  return static_cast<Role>(found - kRoleNames.begin());
}

std::vector<ApiKey> keys_in(const SQLite::Database& database) {
  SQLite::Statement all(
      database, "SELECT id, tenant, role, secret_hash, name, created_us, revoked_us FROM api_keys ORDER BY rowid");
  std::vector<ApiKey> keys;
  for_each_row(all, [&](Columns row) {
    keys.push_back({{row.text(), row.text(), role_named(row.text())}, row.text(), row.text(), row.time()});
    if (const WallTime revoked = row.time(); revoked != WallTime()) keys.back().revoked = revoked;
  });
  return keys;
}

}  // namespace

IssuedKey issue_key(const std::string& ledger_path, KeyRequest request, WallTime now) {
  const auto require = [](bool holds, const char* why) {
    if (!holds) throw Refused(RefusalCode::invalid_field, why);
  };
  const Role role = role_named(request.role);
  if (request.tenant.empty() && role == Role::admin) request.tenant = kOperator;
  require(is_plain_name(request.tenant), "tenant: give a name of up to 64 letters, digits, '.', '_' and '-'");
  require(role != Role::admin || request.tenant == kOperator,
          "role: admin sees every tenant, so it is only for the tenant admin");
  const bool has_controls =
      std::ranges::any_of(request.name, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; });
  require(request.name.size() <= kMostNameBytes && !has_controls, "name: must be one line of up to 200 bytes");

  // The secret is so random that a fast hash is enough. E2B's SDKs insist on this form.
  const std::string secret = "e2b_" + random_hex(40);
  const ApiKey key{{"key_" + random_hex(12), request.tenant, role}, sha256(secret), request.name, now};
  OneOffWriter writer(ledger_path);
  SQLite::Database& database = writer.database();
  back_up_and_migrate(database);
  SQLite::Statement insert(
      database, "INSERT INTO api_keys (id, secret_hash, tenant, role, name, created_us) VALUES (?, ?, ?, ?, ?, ?)");
  execute(insert, key.caller.key_id, key.secret_hash, request.tenant, request.role, request.name, micros(now));
  return {key, secret};
}

ApiKey revoke_key(const std::string& ledger_path, const std::string& id, WallTime now) {
  OneOffWriter writer(ledger_path);
  SQLite::Database& database = writer.database();
  back_up_and_migrate(database);
  SQLite::Statement revoke(database, "UPDATE api_keys SET revoked_us = ?2 WHERE id = ?1 AND revoked_us IS NULL");
  execute(revoke, id, micros(now));
  for (ApiKey& key : keys_in(database)) {
    if (key.caller.key_id == id) return std::move(key);
  }
  // The message does not repeat `id`, because the user may have given the secret by mistake.
  throw Refused(RefusalCode::not_found,
                "no key has that id: ids begin with key_, and `sandfleet keys list` shows them");
}

std::vector<ApiKey> read_keys(const std::string& ledger_path) {
  return keys_in(LedgerSnapshot(ledger_path, std::nullopt).database());
}

}  // namespace sandfleet
