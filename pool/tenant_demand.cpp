#include "pool/tenant_demand.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sandfleet {
namespace {

// A count halves after 256 leases or after 60 s, whichever is sooner, but never in fewer than 8 leases.
constexpr double kHalfLifeLeases = 256;
constexpr double kHalfLifeSeconds = 60;
constexpr double kMostHalvingsPerGap = 1.0 / 8;

constexpr double kLeastRemembered = 1.0 / 32;

}  // namespace

void TenantDemand::note_lease(TenantId tenant, bool had_zygote, Instant now) {
  const double gap_s = to_seconds(now - std::exchange(last_lease_, now));
  weight_ *= std::exp2((1 / kHalfLifeLeases) + std::min(gap_s / kHalfLifeSeconds, kMostHalvingsPerGap));
  if (weight_ >= 2) {
    for (auto& entry : counts_) entry.second /= weight_;
    weight_ = 1;
    std::erase_if(counts_, [](const auto& entry) { return entry.second < kLeastRemembered; });
  }
  // The pool's first tenant is no sign that others will come.
  if (!had_zygote && !counts_.empty()) counts_[kNoTenant] += weight_;
  counts_[tenant] += weight_;
}

double TenantDemand::of(TenantId tenant) const {
  const auto found = counts_.find(tenant);
  return found == counts_.end() ? 0 : found->second / weight_;
}

}  // namespace sandfleet
