#pragma once

#include <vector>

#include "backends/backend.hpp"
#include "backends/bases.hpp"
#include "pool/capacity.hpp"
#include "scheduler/sites/abilities.hpp"

namespace sandfleet {

// What one of a template's sandboxes takes of a site.
struct Footprint {
  std::int64_t warm_bytes = 0;   // While it is unused.
  std::int64_t lease_bytes = 0;  // While it is leased.
  double warm_usd_per_second = 0;
  std::int64_t billed_bytes = lease_bytes;  // The memory that a lease pays for.
  // What a long-lived lease takes of their share of the site. 0 where it is admitted by what it holds.
  std::int64_t slot_bytes = billed_bytes;
};

// The facts about a site that hold for as long as the daemon runs. The scheduler goes by these, never by a name.
struct SiteTraits {
  Billing billing = Billing::host_share;

  // The config key that gives long-lived sandboxes more room here, for a refusal to name.
  std::string_view capacity_setting;

  // Whether its sandboxes can be frozen and thawed.
  bool can_pause = false;

  // Whether a lease takes its whole memory limit, though it pays for less. MemoryGrants then shares the memory out
  // among long-lived sandboxes.
  bool reserves_whole_limits = false;

  // The cores that its sandboxes share, or 0 if sharing them is not the daemon's job.
  double cores = 0;

  // Whether a stopping sandbox frees its room within a moment, so that a lease may count on that room.
  bool stops_at_once = false;

  // Whether it can take long to learn that a sandbox is lost or deleted.
  bool confirms_slowly = false;

  // How long a start is expected to take, until one has been timed.
  Duration usual_start_time{};

  [[nodiscard]] bool is_billed_by_provider() const { return billing == Billing::provider; }
};

// A site is the backends that share a capacity and a bill: the host, a cluster, or the account with one cloud. The
// daemon's SiteSet owns each, for the daemon's life.
//
// A sandbox's life at a site is `open`, a commit of the ledger, `start`, and at last `close`. The site opens and closes
// the ledger's row because only the site knows when a sandbox begins and ceases to cost.
class Site : public Backend {
 public:
  explicit Site(SiteTraits traits) : traits_(traits) {}

  [[nodiscard]] const SiteTraits& traits() const { return traits_; }

  [[nodiscard]] virtual bool has_backend(std::string_view name) const = 0;
  [[nodiscard]] virtual Load capacity() const = 0;

  // `measured_bytes` is the memory of the template's idle sandboxes, once one has been measured.
  [[nodiscard]] virtual Footprint footprint(const Template& spec, std::optional<std::int64_t> measured_bytes) const = 0;

  // The price of a sandbox while it counts for `bytes` of memory.
  [[nodiscard]] virtual double usd_per_second(SandboxId id, std::int64_t bytes) const = 0;

  // Opens the sandbox's row in the ledger. Gives nothing if the budget has no money for it.
  [[nodiscard]] virtual std::optional<SandboxId> open(const Template& spec, std::int64_t bytes) = 0;

  // Follows each `open`, after a failed start or the sandbox's `destroy`. Completes when the sandbox costs no more.
  [[nodiscard]] virtual Task<> close(SandboxId id, const char* reason) = 0;

  // The sandbox has been kept or adopted, so it should last through `longest_gap` without a daemon.
  virtual void note_kept(SandboxId /*id*/, Duration /*longest_gap*/) {}
  // The sandbox is left running for the next daemon, and no `close` follows.
  virtual void let_go(SandboxId /*id*/) {}
  // Takes the place of `close` for a lease of an earlier daemon for which `adopt` has returned null.
  virtual void close_unadopted(SandboxId id) = 0;
  // The daemon is stopping. From now on, an end that cannot be confirmed soon is left to the next daemon.
  virtual void begin_shutdown() {}

  // Abilities that only some sites have. Each is null at a site without it.
  [[nodiscard]] virtual StartLimits* start_limits() { return nullptr; }
  [[nodiscard]] virtual const SandboxExpiry* expiry() const { return nullptr; }
  [[nodiscard]] virtual const RemoteLink* remote_link() const { return nullptr; }
  [[nodiscard]] virtual const StartQueue* start_queue() const { return nullptr; }

  // Where bases build the template's sandboxes, their maker stands in for `provision` and `start`.
  [[nodiscard]] virtual BaseMaker* base_maker(const Template& /*spec*/) const { return nullptr; }

 private:
  SiteTraits traits_;
};

using Sites = std::vector<Site*>;

}  // namespace sandfleet
