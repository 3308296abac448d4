#include "api/http/shares.hpp"

#include <utility>

namespace sandfleet {

bool Shares::Claim::fits(const std::string& tenant, std::int64_t amount) const {
  if (amount <= amount_) return true;
  constexpr std::int64_t kMostHeldPerFree = 7;
  const std::int64_t available = shares_.free_ + amount_;
  return amount <= available && shares_.held_by(tenant) - amount_ < kMostHeldPerFree * available;
}

void Shares::Claim::set(const std::string& tenant, std::int64_t amount) {
  if (amount == amount_ && !is_waiting()) return;
  const bool may_make_room = amount <= amount_;
  Account& account = shares_.accounts_[tenant];
  shares_.assign(account, *this, amount);
  if (may_make_room && shares_.waiting_claims_ > 0) shares_.grant_what_fits();
  if (account.holding.empty()) shares_.accounts_.erase(tenant);
}

void Shares::Claim::ask(const std::string& tenant, std::int64_t amount, std::function<void()> granted) {
  const auto found = shares_.accounts_.find(tenant);
  if (found == shares_.accounts_.end() || found->second.holding.front() == this || fits(tenant, amount))
    return set(tenant, amount);
  wanted_ = amount;
  granted_ = std::move(granted);
  place_among_waiting_ = found->second.waiting.insert(found->second.waiting.end(), this);
  ++shares_.waiting_claims_;
}

std::int64_t Shares::held_by(const std::string& tenant) const {
  const auto found = accounts_.find(tenant);
  return found == accounts_.end() ? 0 : found->second.held;
}

void Shares::assign(Account& account, Claim& claim, std::int64_t amount) {
  if (std::exchange(claim.granted_, nullptr)) {
    account.waiting.erase(claim.place_among_waiting_);
    --waiting_claims_;
  }
  if (claim.amount_ == 0 && amount > 0)
    claim.place_among_holding_ = account.holding.insert(account.holding.end(), &claim);
  if (claim.amount_ > 0 && amount == 0) account.holding.erase(claim.place_among_holding_);
  account.held += amount - claim.amount_;
  free_ -= amount - claim.amount_;
  claim.amount_ = amount;
}

// Looks only at the head of each tenant's queue, so thousands of waiting claims cost no more than one.
void Shares::grant_what_fits() {
  for (auto& [tenant, account] : accounts_) {
    while (!account.waiting.empty()) {
      Claim* oldest = account.holding.empty() ? account.waiting.front() : account.holding.front();
      Claim* next = oldest->is_waiting() ? oldest : account.waiting.front();
      if (next != oldest && !next->fits(tenant, next->wanted_)) break;
      const std::function<void()> granted = next->granted_;
      assign(account, *next, next->wanted_);
      granted();
    }
  }
}

}  // namespace sandfleet
