#include "api/shares.hpp"

namespace sandfleet {

bool Shares::Claim::fits(const std::string& tenant, std::int64_t amount) const {
  if (amount <= amount_) return true;
  constexpr std::int64_t kMostHeldPerFree = 7;
  const auto account = shares_.accounts_.find(tenant);
  const std::int64_t held_by_others = account == shares_.accounts_.end() ? 0 : account->second.held - amount_;
  const std::int64_t available = shares_.free_ + amount_;
  return amount <= available && held_by_others < kMostHeldPerFree * available;
}

bool Shares::Claim::is_oldest(const std::string& tenant) const {
  const auto account = shares_.accounts_.find(tenant);
  return account == shares_.accounts_.end() || account->second.claims.front() == this;
}

void Shares::Claim::set(const std::string& tenant, std::int64_t amount) {
  if (amount == amount_) return;
  Account& account = shares_.accounts_[tenant];
  if (amount_ == 0) place_ = account.claims.insert(account.claims.end(), this);
  if (amount == 0) account.claims.erase(place_);
  account.held += amount - amount_;
  shares_.free_ -= amount - amount_;
  amount_ = amount;
  if (account.claims.empty()) shares_.accounts_.erase(tenant);
}

}  // namespace sandfleet
