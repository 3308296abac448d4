#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>

namespace sandfleet {

// Divides something that the server has a limited amount of, such as memory or connections, among tenants.
//
// A tenant may take more until it holds seven times what is still free. So a tenant that is alone can use seven
// eighths, a second one finds most of the rest, and nobody needs to know how many tenants there will be.
// The server owns each Shares, which must outlive its claims.
class Shares {
 public:
  // One request's part. Set a claim to 0 before destroying it or using it for another tenant.
  class Claim {
   public:
    explicit Claim(Shares& shares) : shares_(shares) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    // Whether the claim may become `amount`. A claim may always shrink.
    [[nodiscard]] bool fits(const std::string& tenant, std::int64_t amount) const;

    // Takes `amount` whether or not it fits, and ends any wait.
    void set(const std::string& tenant, std::int64_t amount);

    // Takes `amount` at once if it fits. Otherwise the claim waits, and `granted` is called once it has that amount.
    // A tenant's oldest claim never waits, as claims that each hold a part could otherwise wait for each other.
    void ask(const std::string& tenant, std::int64_t amount, std::function<void()> granted);

    [[nodiscard]] std::int64_t amount() const { return amount_; }
    [[nodiscard]] bool is_waiting() const { return static_cast<bool>(granted_); }

   private:
    friend Shares;

    Shares& shares_;
    std::int64_t amount_ = 0;
    std::int64_t wanted_ = 0;
    std::function<void()> granted_;
    std::list<Claim*>::iterator place_among_holding_;
    std::list<Claim*>::iterator place_among_waiting_;
  };

  explicit Shares(std::int64_t total) : free_(total) {}

  [[nodiscard]] std::int64_t held_by(const std::string& tenant) const;

 private:
  // One tenant's claims. Both lists have the oldest claim first.
  struct Account {
    std::int64_t held = 0;
    std::list<Claim*> holding;
    std::list<Claim*> waiting;
  };

  void assign(Account& account, Claim& claim, std::int64_t amount);
  void grant_what_fits();

  std::int64_t free_;
  std::map<std::string, Account> accounts_;  // Only for tenants that hold something.
  int waiting_claims_ = 0;
};

}  // namespace sandfleet
