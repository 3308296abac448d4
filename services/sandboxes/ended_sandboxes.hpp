#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "services/sandboxes/ending.hpp"

namespace sandfleet {

struct EndedSandbox {
  std::string id;
  std::string tenant;
  std::string secret;    // Checks a request that comes with the sandbox's token in place of a key.
  std::string key_hash;  // Of its idempotency key, which may be long. Empty if it had none.
  Ending ending;
};

// The long-lived sandboxes that ended most recently, so that a client's next call can be told why. The bound is for
// each tenant, so a busy tenant does not push out another's. The SandboxService owns it.
class EndedSandboxes {
 public:
  static constexpr std::size_t kKeptForEachTenant = 1000;

  void add(EndedSandbox ended);

  // Each gives null if none is remembered. The result is valid until the next `add`.
  [[nodiscard]] const EndedSandbox* find(const std::string& id) const;
  [[nodiscard]] const EndedSandbox* find_latest(const std::string& tenant, const std::string& key_hash) const;

 private:
  std::unordered_map<std::string, std::deque<EndedSandbox>> by_tenant_;  // Oldest first.
  std::unordered_map<std::string, const EndedSandbox*> by_id_;
};

}  // namespace sandfleet
