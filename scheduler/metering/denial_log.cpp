#include "scheduler/metering/denial_log.hpp"

#include <fmt/core.h>

namespace sandfleet {

void DenialLog::add(Denial denial) {
  if (mask_) denial.host = mask_(denial.host);
  audit(denial);
  ++count_;
  if (const auto known = std::ranges::find(entries_, denial, &Entry::denial); known != entries_.end()) {
    known->latest = count_;
    return;
  }
  if (entries_.size() == kMostDestinations) entries_.erase(std::ranges::min_element(entries_, {}, &Entry::latest));
  entries_.push_back({std::move(denial), count_});
}

std::vector<Denial> DenialLog::since(DenialMark mark) const {
  std::vector<Denial> denials;
  for (const Entry& entry : entries_) {
    if (entry.latest > mark) denials.push_back(entry.denial);
  }
  return denials;
}

void DenialLog::audit(const Denial& denial) {
  if (audited_.size() > kMostDestinations) return;
  AuditRow row = common_;
  row.destination = fmt::format("{}:{}", denial.host, denial.port);
  if (!audited_.insert(row.destination).second) return;
  row.at = clock_.wall_time();
  row.outcome = audited_.size() > kMostDestinations ? "denied_and_more" : "denied";
  ledger_.add(std::move(row));
  ledger_.commit_soon();
}

}  // namespace sandfleet
