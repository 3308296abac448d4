#pragma once

#include "scheduler/metering/denial_log.hpp"
#include "scheduler/pools/fleet.hpp"
#include "scheduler/pools/snapshot_source.hpp"
#include "scheduler/program_clock.hpp"
#include "scheduler/tenants.hpp"

namespace sandfleet {

struct LeaseRequest {
  std::string template_name;
  Attribution payer;
  std::int64_t queued_bytes = 0;  // The memory that the request holds while it waits.
  std::optional<Duration> longest_wait;
  bool is_template_waived = false;                 // The tenant may use the template even if its limits do not list it.
  std::string run_id;                              // For the audit's rows on refused connections.
  Mask mask;                                       // Takes secrets out of those rows.
  std::string backend;                             // If set, the only one of the template's backends that will do.
  std::shared_ptr<const SnapshotSource> snapshot;  // Null unless the sandbox is to start from one.
  bool is_replacement = false;  // It takes the place of a lease that the tenant has, so it needs no room in any share.
};

// A long-lived sandbox of an earlier daemon, whose lease is still open in the ledger.
struct AdoptionRequest {
  SandboxId id = 0;
  Template spec;       // As it was when the sandbox was made.
  std::string handle;  // From Sandbox::keep.
  bool is_paused = false;
  Attribution payer;
  double earlier_usd = 0;  // What the lease cost before its open interval.
};

// One tenant's right to one sandbox. A run holds one for the length of its program, and a long-lived sandbox for its
// whole life. However the lease ends, even by an exception, the sandbox is destroyed and never reused, unless it
// has been let go. The scheduler must outlive the lease.
class Lease {
 public:
  struct Grant {
    LeasedSandbox sandbox;
    Tenants::Slot tenant_slot;
    bool was_warm = false;  // The sandbox was ready before the request came.
    PlacementReason placement = PlacementReason::pinned;
    std::shared_ptr<const DenialLog> denials;  // Null if the sandbox has no proxy.
    std::shared_ptr<ProgramClock> program_clock;
    double earlier_usd = 0;  // The cost of its intervals that have ended.
    std::optional<std::int64_t> memory_limit;
  };

  Lease(Fleet& fleet, Grant grant) : fleet_(&fleet), grant_(std::move(grant)) {}
  Lease(Lease&& other) noexcept
      : fleet_(std::exchange(other.fleet_, nullptr)), grant_(std::move(other.grant_)), end_reason_(other.end_reason_) {}
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  [[nodiscard]] SandboxId id() const { return grant_.sandbox.id; }
  [[nodiscard]] Sandbox& sandbox() const { return *grant_.sandbox.sandbox; }
  [[nodiscard]] const Template& spec() const { return *grant_.sandbox.spec; }
  [[nodiscard]] SiteState& site_state() const { return *grant_.sandbox.site; }
  [[nodiscard]] bool was_warm() const { return grant_.was_warm; }
  [[nodiscard]] PlacementReason placement() const { return grant_.placement; }

  // The clock for its programs' timeouts.
  [[nodiscard]] ProgramClock& program_clock() const;

  // The same clock, for a holder that only reads it.
  [[nodiscard]] std::shared_ptr<Clock> shared_program_clock() const { return grant_.program_clock; }

  // The memory that the lease pays for, unless `charge_for` has changed that.
  [[nodiscard]] std::int64_t billed_bytes() const { return grant_.sandbox.billed_bytes; }

  // The template's, unless the sandbox has been given less. That also changes `billed_bytes`.
  [[nodiscard]] std::int64_t memory_limit() const { return grant_.memory_limit.value_or(spec().limits.memory_bytes); }
  void set_memory_limit(std::int64_t bytes);

  // Changes what the lease counts for against its site's memory, and not its price.
  void count_as(std::int64_t bytes) { fleet_->recount(id(), bytes); }

  // Changes the memory that the lease pays for: from now on, or with `is_from_start` for its whole present interval.
  void charge_for(std::int64_t bytes, bool is_from_start = false) {
    grant_.earlier_usd += fleet_->charge_for(id(), bytes, is_from_start).usd;
  }

  // Records in the ledger that the sandbox is now paused, or busy again. The price stays the same.
  void record_paused(bool is_paused);
  // Records that the sandbox, which an earlier daemon kept, has answered.
  void record_adopted();

  // What the lease has cost so far.
  [[nodiscard]] double cost_usd() const { return grant_.earlier_usd + fleet_->meter().charge_so_far(id()).usd; }

  // The connections that the sandbox was refused, in all or since an earlier `denial_mark`.
  [[nodiscard]] DenialMark denial_mark() const { return grant_.denials ? grant_.denials->mark() : 0; }
  [[nodiscard]] std::vector<Denial> denials(DenialMark since = 0) const {
    return grant_.denials ? grant_.denials->since(since) : std::vector<Denial>();
  }

  // As in SandboxExpiry. A site without expiry keeps a sandbox for ever, and needs no budget for that.
  [[nodiscard]] Instant latest_end() const;
  [[nodiscard]] bool is_out_of_budget() const;

  // Sets the ledger's `end_reason`, which must be a string literal.
  void set_end_reason(const char* reason) { end_reason_ = reason; }

  // Leaves a kept sandbox running for the next daemon, with its interval open in the ledger.
  void let_go() { fleet_->let_go(id()); }

  // Returns the charge of the lease's last interval, which for a run is its only one. The sandbox may not be used
  // afterwards.
  Meter::Charge end();

 private:
  Fleet* fleet_;  // Null once the lease has ended or was moved from.
  Grant grant_;
  const char* end_reason_ = "used";
};

// A lease for a long-lived sandbox, with its place in the share of the site that such sandboxes may have.
struct LongLivedLease {
  Lease lease;
  CapacityBook::LongLivedSlot slot;  // Null in a cloud.
};

}  // namespace sandfleet
