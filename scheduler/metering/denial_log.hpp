#pragma once

#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "scheduler/metering/ledger_queue.hpp"

namespace sandfleet {

// The connections that one lease was refused, for its holder and for the audit. A program can cause any number, so
// only so many destinations are kept. The lease and the sandbox's proxy own it together.
class DenialLog {
 public:
  static constexpr std::size_t kMostDestinations = 100;

  // `common` has the fields that all of the lease's rows in the audit share.
  DenialLog(Clock& clock, LedgerQueue& ledger, AuditRow common, Mask mask)
      : clock_(clock), ledger_(ledger), common_(std::move(common)), mask_(std::move(mask)) {}

  void add(Denial denial);

  // The present moment, for `since`.
  [[nodiscard]] DenialMark mark() const { return count_; }

  // The denials after `mark`, with each destination once. If there were too many, the latest are given.
  [[nodiscard]] std::vector<Denial> since(DenialMark mark) const;

 private:
  struct Entry {
    Denial denial;
    DenialMark latest = 0;
  };

  void audit(const Denial& denial);

  Clock& clock_;
  LedgerQueue& ledger_;
  AuditRow common_;
  Mask mask_;
  DenialMark count_ = 0;
  std::deque<Entry> entries_;
  std::set<std::string> audited_;
};

}  // namespace sandfleet
