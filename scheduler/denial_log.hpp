#pragma once

#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "scheduler/meter.hpp"

namespace sandfleet {

// The connections that one lease was refused, for its holder and for the audit. A program can cause any number.
class DenialLog {
 public:
  static constexpr std::size_t kMostDestinations = 100;

  // `common` has what all its rows in the audit share.
  DenialLog(Clock& clock, Meter& meter, AuditRow common, Mask mask)
      : clock_(clock), meter_(meter), common_(std::move(common)), mask_(std::move(mask)) {}

  void add(Denial denial);

  // The present moment, for `since`.
  [[nodiscard]] DenialMark mark() const { return count_; }

  // Each destination once, and the latest if there are too many.
  [[nodiscard]] std::vector<Denial> since(DenialMark mark) const;

 private:
  struct Entry {
    Denial denial;
    DenialMark latest = 0;
  };

  void audit(const Denial& denial);

  Clock& clock_;
  Meter& meter_;
  AuditRow common_;
  Mask mask_;
  DenialMark count_ = 0;
  std::deque<Entry> entries_;
  std::set<std::string> audited_;
};

}  // namespace sandfleet
