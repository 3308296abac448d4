#pragma once

#include "scheduler/metering/denial_log.hpp"
#include "scheduler/pools/fleet.hpp"
#include "scheduler/program_clock.hpp"
#include "scheduler/tenants.hpp"

namespace sandfleet {

struct LeaseRequest {
  std::string template_name;
  Attribution payer;
  std::int64_t queued_bytes = 0;  // The memory that the request holds while it waits.
  std::optional<Duration> longest_wait;
  bool is_template_waived = false;  // The tenant may use the template even if its limits do not list it.
  std::string run_id;               // For the audit's rows on refused connections.
  Mask mask;                        // Takes secrets out of those rows.
};

// One tenant's right to one sandbox. A run holds one for the length of its program, and a long-lived sandbox for its
// whole life. However the lease ends, even by an exception, the sandbox is destroyed and never reused. The scheduler
// must outlive it.
class Lease {
 public:
  struct Grant {
    LeasedSandbox sandbox;
    Tenants::Slot tenant_slot;
    bool was_warm = false;  // The sandbox was ready before the request came.
    PlacementReason placement = PlacementReason::pinned;
    std::shared_ptr<const DenialLog> denials;  // Null if the sandbox has no proxy.
    std::shared_ptr<ProgramClock> program_clock;
  };

  Lease(Fleet& fleet, Grant grant) : fleet_(&fleet), grant_(std::move(grant)) {}
  Lease(Lease&& other) noexcept
      : fleet_(std::exchange(other.fleet_, nullptr)),
        grant_(std::move(other.grant_)),
        earlier_usd_(other.earlier_usd_),
        end_reason_(other.end_reason_) {}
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

  // The memory that the lease pays for.
  [[nodiscard]] std::int64_t billed_bytes() const { return grant_.sandbox.billed_bytes; }

  // Changes what the lease counts for against its site's memory, and not its price.
  void count_as(std::int64_t bytes) { fleet_->recount(id(), bytes); }

  // Records in the ledger that the sandbox is now paused, or busy again. The price stays the same.
  void record_paused(bool is_paused);

  // What the lease has cost so far.
  [[nodiscard]] double cost_usd() const { return earlier_usd_ + fleet_->meter().charge_so_far(id()).usd; }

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

  // Returns the charge of the lease's last interval, which for a run is its only one. The sandbox may not be used
  // afterwards.
  Meter::Charge end();

 private:
  Fleet* fleet_;  // Null once the lease has ended or was moved from.
  Grant grant_;
  double earlier_usd_ = 0;  // The cost of its intervals that have ended.
  const char* end_reason_ = "used";
};

// A lease for a long-lived sandbox, with its place in the share of the site that such sandboxes may have.
struct LongLivedLease {
  Lease lease;
  CapacityBook::LongLivedSlot slot;  // Null in a cloud.
};

}  // namespace sandfleet
