#pragma once

#include <nlohmann/json.hpp>

#include "core/timestamp.hpp"
#include "store/api_keys.hpp"

namespace sandfleet {

[[nodiscard]] inline nlohmann::ordered_json key_json(const ApiKey& key) {
  return {{"id", key.caller.key_id},
          {"tenant", key.caller.tenant},
          {"role", name_of(key.caller.role)},
          {"name", key.name},
          {"created_at", timestamp(key.created)},
          {"revoked_at", key.revoked ? nlohmann::ordered_json(timestamp(*key.revoked)) : nlohmann::ordered_json()}};
}

[[nodiscard]] inline nlohmann::ordered_json key_json(const IssuedKey& issued) {
  nlohmann::ordered_json json = key_json(issued.key);
  json["key"] = issued.secret;
  return json;
}

[[nodiscard]] inline nlohmann::ordered_json key_json(const std::vector<ApiKey>& keys) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const ApiKey& key : keys) list.push_back(key_json(key));
  return {{"keys", list}};
}

}  // namespace sandfleet
