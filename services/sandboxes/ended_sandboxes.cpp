#include "services/sandboxes/ended_sandboxes.hpp"

#include <algorithm>

namespace sandfleet {

void EndedSandboxes::add(EndedSandbox ended) {
  std::deque<EndedSandbox>& kept = by_tenant_[ended.tenant];
  const EndedSandbox& added = kept.emplace_back(std::move(ended));
  by_id_[added.id] = &added;
  if (kept.size() <= kKeptForEachTenant) return;
  by_id_.erase(kept.front().id);
  kept.pop_front();
}

const EndedSandbox* EndedSandboxes::find(const std::string& id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

const EndedSandbox* EndedSandboxes::find_latest(const std::string& tenant, const std::string& key_hash) const {
  const auto of_tenant = by_tenant_.find(tenant);
  if (of_tenant == by_tenant_.end()) return nullptr;
  const std::deque<EndedSandbox>& kept = of_tenant->second;
  const auto found = std::ranges::find(kept.rbegin(), kept.rend(), key_hash, &EndedSandbox::key_hash);
  return found == kept.rend() ? nullptr : &*found;
}

}  // namespace sandfleet
