#pragma once

#include <limits>

#include "backends/backend.hpp"
#include "backends/bases.hpp"
#include "core/outcome.hpp"
#include "pool/capacity.hpp"

namespace sandfleet {

// What one of a template's sandboxes takes of a site.
struct Footprint {
  std::int64_t warm_bytes = 0;
  std::int64_t lease_bytes = 0;
  double warm_usd_per_second = 0;
  std::int64_t billed_bytes = lease_bytes;  // The memory that a lease pays for.
};

// Backends that share a capacity and a bill: the host, a cluster, or the account with one cloud. It opens and closes
// the ledger's rows, as it alone knows when a sandbox begins and ceases to cost. The defaults are those of a site
// without limits.
class Site : public Backend {
 public:
  [[nodiscard]] virtual bool offers(std::string_view backend) const = 0;
  [[nodiscard]] virtual Load capacity() const = 0;
  [[nodiscard]] virtual Footprint footprint(const Template& spec, std::optional<std::int64_t> measured_bytes) const = 0;
  [[nodiscard]] virtual double usd_per_second(SandboxId id, std::int64_t bytes) const = 0;

  // Null unless the template's sandboxes are built by bases. If they are, it stands in for `provision` and `start`.
  [[nodiscard]] virtual BaseMaker* base_maker(const Template& /*spec*/) const { return nullptr; }

  // Whether a lease takes its whole memory limit here, though it pays for less. Long-lived ones then take turns with
  // it.
  [[nodiscard]] virtual bool reserves_whole_limits() const { return false; }

  // The cores that its sandboxes share, or 0 if that is not ours to manage.
  [[nodiscard]] virtual double cores() const { return 0; }

  // As far as is known without starting anything.
  [[nodiscard]] virtual bool is_reachable() const { return true; }

  // Why starts of the template are waiting for room that its capacity does not show, if some are.
  [[nodiscard]] virtual std::optional<std::string> shortage(const Template& /*spec*/) const { return std::nullopt; }

  // What its distance adds to each lease.
  [[nodiscard]] virtual Duration round_trip() const { return {}; }

  // By its limit on their rate.
  [[nodiscard]] virtual int starts_allowed() const { return std::numeric_limits<int>::max(); }
  [[nodiscard]] virtual Instant next_start_at() const { return {}; }
  virtual void note_start() {}

  // Why there is no money for another, if there is not.
  [[nodiscard]] virtual std::optional<Refusal> budget_refusal(const Template& /*spec*/) const { return std::nullopt; }

  // Opens the row, which must be committed before `start`. Nothing if there is no money.
  [[nodiscard]] virtual std::optional<SandboxId> open(const Template& spec, std::int64_t bytes) = 0;

  // Whether an unused sandbox is sure to last for a run.
  [[nodiscard]] virtual bool will_outlast_run(SandboxId /*id*/) const { return true; }

  // Whether its sandboxes can be frozen and thawed.
  [[nodiscard]] virtual bool can_pause() const { return false; }

  // The last moment to which the sandbox can be kept, where the site limits a sandbox's life.
  [[nodiscard]] virtual Instant latest_end(SandboxId /*id*/) const { return Instant::max(); }

  // Whether the budget refused to pay for more of the sandbox's life, which explains its loss.
  [[nodiscard]] virtual bool is_out_of_budget(SandboxId /*id*/) const { return false; }

  // Follows each `open`, after a failed start or the sandbox's `destroy`. Completes when it costs no more.
  [[nodiscard]] virtual Task<> close(SandboxId id, const char* reason) = 0;

  // The daemon is stopping, so an end that cannot be confirmed soon is left to the next one.
  virtual void begin_shutdown() {}
};

// The host comes first.
using Sites = std::vector<Site*>;

}  // namespace sandfleet
