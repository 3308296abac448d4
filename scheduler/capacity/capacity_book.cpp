#include "scheduler/capacity/capacity_book.hpp"

#include <cassert>

namespace sandfleet {

void CapacityBook::remove_lease(std::int64_t bytes) {
  assert(leased_.covers({1, bytes}) && "a lease gives back only what it was entered with");
  leased_ -= {1, bytes};
  assert((leased_.sandboxes > 0 || leased_.bytes == 0) && "no memory is leased without a lease");
}

void CapacityBook::begin_stop(Load load, Instant now) {
  stopping_ += load;
  last_stop_ = now;
}

void CapacityBook::finish_stop(Load load) {
  assert(stopping_.covers(load) && "a stop gives back only what it was entered with");
  stopping_ -= load;
  assert((stopping_.sandboxes > 0 || stopping_.bytes == 0) && "no memory is stopping without a sandbox");
}

CapacityBook::LongLivedSlot CapacityBook::take_long_lived_slot(Load load) {
  *long_lived_load_ += load;
  return {this, [all = long_lived_load_, load](const void* /*book*/) { *all -= load; }};
}

Load CapacityBook::untaken(Load capacity, Load unused) const {
  capacity -= leased_;
  capacity -= stopping_;
  capacity -= unused;
  capacity.bytes -= bases_.bytes() + long_lived_bytes_;
  return capacity;
}

SiteMemory CapacityBook::memory(Load capacity, Load unused) const {
  return {.total_bytes = capacity.bytes,
          .free_bytes = untaken(capacity, unused).bytes,
          .base_bytes = bases_.leased_bytes() + bases_.largest_unleased_bytes()};
}

SiteView CapacityBook::room(Load capacity, Load unused) const {
  SiteView view{.free = untaken(capacity, unused),
                .stopping = {stopping_.sandboxes, stopping_.bytes + bases_.stopping_bytes()}};
  if (long_lived_bytes_ > 0) view.most_lease_bytes = capacity.bytes - long_lived_bytes_ - bases_.leased_bytes();
  return view;
}

bool CapacityBook::is_empty() const { return leased_.sandboxes == 0 && stopping_.sandboxes == 0 && bases_.is_empty(); }

}  // namespace sandfleet
