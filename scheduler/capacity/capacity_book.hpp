#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "pool/dispatch.hpp"
#include "scheduler/capacity/base_book.hpp"

namespace sandfleet {

struct SiteMemory {
  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;  // Negative while memory that has been granted is still in use by others.
  std::int64_t base_bytes = 0;  // What bases need for the present leases and one more.
};

// The one record of what is taken of a site: by leases, by stopping sandboxes, by bases, and by the share that
// long-lived sandboxes may have. Each SiteState owns one. Unused sandboxes are not entered, as their size changes with
// each measurement: callers pass their sum.
//
// Where a site has MemoryGrants, a long-lived lease is entered without memory, and `set_long_lived_bytes` enters what
// is reserved for all of them.
class CapacityBook {
 public:
  // Keeps a part of the long-lived sandboxes' share taken, until its last copy is dropped.
  using LongLivedSlot = std::shared_ptr<const void>;

  explicit CapacityBook(std::function<void()> on_base_gone) : bases_(std::move(on_base_gone)) {}

  [[nodiscard]] BaseBook& bases() { return bases_; }
  [[nodiscard]] const BaseBook& bases() const { return bases_; }

  void add_lease(std::int64_t bytes) { leased_ += {1, bytes}; }
  void remove_lease(std::int64_t bytes);
  void recount_lease(std::int64_t change_bytes) { leased_.bytes += change_bytes; }

  void begin_stop(Load load, Instant now);
  void finish_stop(Load load);

  // Whether a sandbox is stopping, and the last stop began after `time`.
  [[nodiscard]] bool has_stop_since(Instant time) const { return stopping_.sandboxes > 0 && last_stop_ > time; }

  // What long-lived sandboxes take of their share, with those that still wait for a sandbox here.
  [[nodiscard]] Load long_lived_load() const { return *long_lived_load_; }
  [[nodiscard]] LongLivedSlot take_long_lived_slot(Load load);

  // Returns whether that is a change.
  bool set_long_lived_bytes(std::int64_t bytes) { return std::exchange(long_lived_bytes_, bytes) != bytes; }

  [[nodiscard]] SiteMemory memory(Load capacity, Load unused) const;

  // The room that a dispatch may hand out.
  [[nodiscard]] SiteView room(Load capacity, Load unused) const;

  // Whether no sandbox or base is entered.
  [[nodiscard]] bool is_empty() const;

 private:
  [[nodiscard]] Load untaken(Load capacity, Load unused) const;

  BaseBook bases_;
  Load leased_;
  Load stopping_;
  Instant last_stop_;
  std::shared_ptr<Load> long_lived_load_ = std::make_shared<Load>();  // Shared with the slots, which may end later.
  std::int64_t long_lived_bytes_ = 0;
};

}  // namespace sandfleet
