#include "scheduler/capacity/capacity_book.hpp"

#include <cassert>
#include <utility>

namespace sandfleet {

void CapacityBook::remove_lease(std::int64_t bytes) {
  assert(leased_.covers({1, bytes}) && "a lease gives back only what it was entered with");
  leased_ -= {1, bytes};
  assert((leased_.sandboxes > 0 || leased_.bytes == 0) && "no memory is leased without a lease");
}

void CapacityBook::recount_lease(std::int64_t change_bytes) {
  leased_.bytes += change_bytes;
  unbilled_bytes_ += change_bytes;
  assert(unbilled_bytes_ >= 0 && "no lease counts for less than it pays for");
}

void CapacityBook::begin_stop(Load load, Instant now) {
  stopping_ += load;
  last_stop_ = now;
}

void CapacityBook::finish_stop(Load load, std::int64_t unbilled_bytes) {
  assert(stopping_.covers(load) && "a stop gives back only what it was entered with");
  stopping_ -= load;
  unbilled_bytes_ -= unbilled_bytes;
  assert((stopping_.sandboxes > 0 || stopping_.bytes == 0) && "no memory is stopping without a sandbox");
  assert(unbilled_bytes_ >= 0 && unbilled_bytes_ <= leased_.bytes + stopping_.bytes);
}

CapacityBook::LongLivedSlot CapacityBook::take_long_lived_slot(Load load) {
  *long_lived_load_ += load;
  return {this, [all = long_lived_load_, load](const void* /*book*/) { *all -= load; }};
}

bool CapacityBook::set_long_lived_memory(LongLivedMemory memory) {
  return std::exchange(long_lived_memory_, memory) != memory;
}

// What no sandbox takes, with each long-lived one counted for what it pays for.
Load CapacityBook::untaken(Load capacity, Load unused) const {
  capacity -= leased_;
  capacity -= stopping_;
  capacity -= unused;
  return capacity;
}

SiteMemory CapacityBook::memory(Load capacity, Load unused) const {
  const std::int64_t more_than_billed = long_lived_memory_.reserved_bytes - long_lived_memory_.billed_bytes;
  return {.total_bytes = capacity.bytes,
          .free_bytes = untaken(capacity, unused).bytes - bases_.bytes() - more_than_billed,
          .base_bytes = bases_.leased_bytes() + bases_.largest_unleased_bytes()};
}

SiteView CapacityBook::room(Load capacity, Load unused) const {
  const Load left = untaken(capacity, unused);
  SiteView view{.free = {left.sandboxes, left.bytes - bases_.bytes()},
                .stopping = {stopping_.sandboxes, stopping_.bytes + bases_.stopping_bytes()}};
  if (long_lived_memory_.billed_bytes == 0) return view;

  // A long-lived sandbox may hold less than it pays for. All sandboxes together must still not pay for more than the
  // host has, or the ledger would charge for the host twice.
  const std::int64_t billable_bytes = left.bytes + unbilled_bytes_;
  view.free.bytes = std::min(memory(capacity, unused).free_bytes, kUsualOvercommit * billable_bytes);
  view.bytes_only_for_leases = std::max<std::int64_t>(0, view.free.bytes - billable_bytes);
  view.most_lease_bytes = std::min(capacity.bytes - long_lived_memory_.reserved_bytes - bases_.leased_bytes(),
                                   kUsualOvercommit * (capacity.bytes - long_lived_memory_.billed_bytes));
  return view;
}

bool CapacityBook::is_empty() const { return leased_.sandboxes == 0 && stopping_.sandboxes == 0 && bases_.is_empty(); }

}  // namespace sandfleet
