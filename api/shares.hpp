#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>

namespace sandfleet {

// Divides something that the server has a limited amount of, such as memory or connections, among tenants.
//
// A tenant may take more until it holds seven times what is still free. So a tenant that is alone can use seven
// eighths, a second one finds most of the rest, and nobody needs to know how many tenants there will be.
class Shares {
 public:
  // One request's part. It must be set to 0 before it is destroyed.
  class Claim {
   public:
    explicit Claim(Shares& shares) : shares_(shares) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    [[nodiscard]] std::int64_t amount() const { return amount_; }

    // Whether the claim may become `amount`. It may always shrink.
    [[nodiscard]] bool fits(const std::string& tenant, std::int64_t amount) const;

    // Whether no other claim of the tenant's has held a part for longer.
    [[nodiscard]] bool is_oldest(const std::string& tenant) const;

    // Takes `amount` whether or not it fits. The tenant must be the same until the claim is 0 again.
    void set(const std::string& tenant, std::int64_t amount);

   private:
    Shares& shares_;
    std::int64_t amount_ = 0;
    std::list<const Claim*>::iterator place_;  // In its tenant's list, while the amount is above 0.
  };

  explicit Shares(std::int64_t total) : free_(total) {}

 private:
  struct Account {
    std::int64_t held = 0;
    std::list<const Claim*> claims;  // The oldest first.
  };

  std::int64_t free_;
  std::map<std::string, Account> accounts_;  // Only of tenants that hold something.
};

}  // namespace sandfleet
