#include "scheduler/capacity/base_book.hpp"

#include <utility>

namespace sandfleet {

std::shared_ptr<CountedBase> BaseBook::start(BaseMaker& maker, const Template& spec, std::int64_t estimated_bytes,
                                             Instant now, std::function<void(std::int64_t)> measured) {
  auto counted = std::make_shared<CountedBase>(CountedBase{.began = now, .bytes = estimated_bytes});
  CountedBase* const base = counted.get();  // The book owns it until the last event.
  BaseEvents events;
  events.ready = [base, measured = std::move(measured)](std::int64_t bytes) {
    base->bytes = bytes;
    base->is_ready = true;
    if (base->handle) measured(bytes);
  };
  events.gone = [this, base] {
    base->bytes = 0;
    std::erase_if(bases_, [base](const auto& each) { return each.get() == base; });
    changed_();
  };
  base->handle = maker.start_base(spec, std::move(events));
  bases_.push_back(counted);
  return counted;
}

std::int64_t BaseBook::bytes() const {
  std::int64_t total = 0;
  for (const auto& base : bases_) total += base->bytes;
  return total;
}

std::int64_t BaseBook::stopping_bytes() const {
  std::int64_t total = 0;
  for (const auto& base : bases_) total += !base->handle && base->unused + base->leases == 0 ? base->bytes : 0;
  return total;
}

std::int64_t BaseBook::leased_bytes() const {
  std::int64_t total = 0;
  for (const auto& base : bases_) total += base->leases > 0 ? base->bytes : 0;
  return total;
}

std::int64_t BaseBook::largest_unleased_bytes() const {
  std::int64_t largest = 0;
  for (const auto& base : bases_) {
    if (base->is_ready && base->leases == 0) largest = std::max(largest, base->bytes);
  }
  return largest;
}

}  // namespace sandfleet
