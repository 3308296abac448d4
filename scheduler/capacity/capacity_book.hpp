#pragma once

#include <functional>
#include <memory>

#include "pool/dispatch.hpp"
#include "scheduler/capacity/base_book.hpp"

namespace sandfleet {

// The memory that a site's long-lived sandboxes have reserved together, and the memory that they pay for.
struct LongLivedMemory {
  std::int64_t reserved_bytes = 0;
  std::int64_t billed_bytes = 0;

  bool operator==(const LongLivedMemory&) const = default;
};

struct SiteMemory {
  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;  // Negative while memory that has been granted is still in use by others.
  std::int64_t base_bytes = 0;  // What bases need for the present leases and one more.
};

// The one record of what is taken of a site: by leases, by stopping sandboxes, by bases, and by the share that
// long-lived sandboxes may have. Each SiteState owns one. Unused sandboxes are not entered, as their size changes with
// each measurement: callers pass their sum.
//
// What a lease counts for can differ from what it pays for. Take a memory limit of 256 MiB on a host with the default
// settings. The lease is *billed* for half, 128 MiB. A run counts for the whole 256 MiB, so 128 MiB are *unbilled*. A
// long-lived sandbox is entered with its billed 128 MiB, and `set_long_lived_memory` corrects that to what is
// *reserved* for it: 256 MiB normally, and little more than it holds when the host is short.
class CapacityBook {
 public:
  // Keeps a part of the long-lived sandboxes' share taken, until its last copy is dropped.
  using LongLivedSlot = std::shared_ptr<const void>;

  explicit CapacityBook(std::function<void()> on_base_gone) : bases_(std::move(on_base_gone)) {}

  [[nodiscard]] BaseBook& bases() { return bases_; }
  [[nodiscard]] const BaseBook& bases() const { return bases_; }

  // A lease begins by counting for the memory that it pays for.
  void add_lease(std::int64_t billed_bytes) { leased_ += {1, billed_bytes}; }
  void remove_lease(std::int64_t bytes);

  // Changes what a lease counts for, and not its price. The difference stays entered until the sandbox is gone.
  void recount_lease(std::int64_t change_bytes);

  void begin_stop(Load load, Instant now);

  // `unbilled_bytes` is the sum of the sandbox's changes through `recount_lease`.
  void finish_stop(Load load, std::int64_t unbilled_bytes);

  // Whether a sandbox is stopping, and the last stop began after `time`.
  [[nodiscard]] bool has_stop_since(Instant time) const { return stopping_.sandboxes > 0 && last_stop_ > time; }

  // What long-lived sandboxes pay for, with those that still wait for a sandbox here.
  [[nodiscard]] Load long_lived_load() const { return *long_lived_load_; }
  [[nodiscard]] LongLivedSlot take_long_lived_slot(Load load);

  // Each long-lived lease counts for what it pays for. This corrects their sum to what MemoryGrants has reserved.
  // Returns whether that is a change.
  bool set_long_lived_memory(LongLivedMemory memory);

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
  std::int64_t unbilled_bytes_ = 0;  // The part of `leased_` and `stopping_` that is not paid for.
  std::shared_ptr<Load> long_lived_load_ = std::make_shared<Load>();  // Shared with the slots, which may end later.
  LongLivedMemory long_lived_memory_;
};

}  // namespace sandfleet
