// Works out the size of each run in a trace or a ledger, for `plan`.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "cost_model/plan_terms.hpp"
#include "cost_model/replay.hpp"
#include "daemon/config/config.hpp"
#include "store/demand.hpp"

namespace sandfleet {

// What --vcpus and --memory-gib say. Each replaces that figure of every run.
struct GivenSize {
  std::optional<Quote> vcpus;
  std::optional<Quote> memory_gib;
};

// Throws if the host in `terms` is too small for one run with those limits.
void require_fit(const PlanTerms& terms, SandboxSize limits);

// Collects the sizes of the runs while `plan` reads them, and prices each size for the replay. It lives only for that.
class RunSizes {
 public:
  // A run without a size of its own has the one in `terms`. `config` and `terms` must outlive this object.
  RunSizes(const Config& config, PlanTerms& terms, GivenSize given)
      : config_(config), terms_(terms), given_(std::move(given)), usual_(terms.size()) {}

  // Returns the limits of a run in the ledger. Also notes what the cloud would bill for the run, which depends on its
  // template's image.
  [[nodiscard]] Trace::Size limits_of(const LedgerRun& run);

  // Puts the mix of the trace's sizes into the terms.
  void settle(const Trace& trace, const Origin& origin);

  // `size` must be one that the trace given to `settle` has.
  [[nodiscard]] RunWeight weigh(Trace::Size size) const;

 private:
  using Key = std::pair<float, float>;

  struct BilledInLedger {
    SandboxSize size_seconds;
    double seconds = 0;
  };

  [[nodiscard]] static Key key_of(Trace::Size size) { return {size.vcpus, size.memory_gib}; }
  [[nodiscard]] bool is_given() const { return given_.vcpus || given_.memory_gib; }
  [[nodiscard]] RunsOfSize describe(Trace::Size size) const;

  const Config& config_;
  PlanTerms& terms_;
  GivenSize given_;
  SandboxSize usual_;
  std::map<Key, BilledInLedger> billed_;  // A mean, because templates with the same limits may have different images.
  std::map<Key, RunsOfSize> sizes_;
};

}  // namespace sandfleet
