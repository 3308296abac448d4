#pragma once

#include <cstdint>
#include <unordered_map>

#include "core/time.hpp"

namespace sandfleet {

// Stands for a tenant's name within one daemon's life.
using TenantId = std::uint32_t;

inline constexpr TenantId kNoTenant = 0;

// How much each tenant has used one pool lately, as a count of leases in which older ones weigh less. Each pool has its
// own, by which it divides its target among its zygotes.
//
// Counts decay only when a new lease arrives, so a quiet pool remembers its tenants for any length of time. A tenant
// whose count has all but vanished is forgotten, which bounds the memory however many tenants there are.
class TenantDemand {
 public:
  // `had_zygote` is false if the lease needed a zygote that the tenant did not own yet.
  void note_lease(TenantId tenant, bool had_zygote, Instant now);

  // Zero for a tenant that is forgotten.
  [[nodiscard]] double of(TenantId tenant) const;

  // The same count for all leases that needed a new zygote. Zero while the pool has had only one tenant.
  [[nodiscard]] double of_newcomers() const { return of(kNoTenant); }

  [[nodiscard]] std::size_t remembered() const { return counts_.size(); }

 private:
  std::unordered_map<TenantId, double> counts_;  // In units of `weight_`.
  double weight_ = 1;  // What the latest lease added. Raising this weight has the effect of lowering every count.
  Instant last_lease_;
};

}  // namespace sandfleet
