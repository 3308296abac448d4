#include "guest/stand_ins.hpp"

#include <algorithm>

namespace sandfleet {

std::uint32_t StandIns::address_for(const std::string& name) {
  if (const auto known = std::ranges::find(entries_, name, &Entry::name); known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
  } else {
    if (entries_.size() == kMostNames) entries_.pop_back();
    entries_.push_front({name, unused_address()});
  }
  return entries_.front().address;
}

std::optional<std::string> StandIns::name_at(std::uint32_t address) {
  const auto known = std::ranges::find(entries_, address, &Entry::address);
  if (known == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, known);
  return known->name;
}

// Addresses are given in turn, so that of a forgotten name leads nowhere for a long time before it has a new name.
std::uint32_t StandIns::unused_address() {
  do {
    last_given_ = last_given_ == layout::kLastStandIn ? layout::kFirstStandIn : last_given_ + 1;
  } while (std::ranges::find(entries_, last_given_, &Entry::address) != entries_.end());
  return last_given_;
}

}  // namespace sandfleet
