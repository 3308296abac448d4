#pragma once

#include "scheduler/denial_log.hpp"
#include "scheduler/fleet.hpp"
#include "scheduler/program_clock.hpp"
#include "scheduler/tenants.hpp"

namespace sandfleet {

class Scheduler;

struct LeaseRequest {
  std::string template_name;
  Attribution payer;
  std::int64_t queued_bytes = 0;  // The memory that the request holds while it waits.
  std::optional<Duration> longest_wait;
  bool is_template_waived = false;
  std::vector<std::size_t> avoided_sites;
  std::string run_id;  // For the audit.
  Mask mask;
  bool is_long_lived = false;
};

// One tenant's hold on one sandbox. However it ends, the sandbox is destroyed.
class Lease {
 public:
  struct Grant {
    Fleet::Taken taken;
    Tenants::Place place;
    bool was_warm = false;
    PlacementReason placement = PlacementReason::pinned;
    std::shared_ptr<const DenialLog> denials;  // Null if it has no proxy.
    std::shared_ptr<ProgramClock> program_clock;
  };

  Lease(Scheduler& scheduler, Grant grant) : scheduler_(&scheduler), grant_(std::move(grant)) {}
  Lease(Lease&& other) noexcept
      : scheduler_(std::exchange(other.scheduler_, nullptr)),
        grant_(std::move(other.grant_)),
        end_reason_(other.end_reason_) {}
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  [[nodiscard]] SandboxId id() const { return grant_.taken.id; }
  [[nodiscard]] Sandbox& sandbox() const { return *grant_.taken.sandbox; }
  [[nodiscard]] const Template& spec() const { return *grant_.taken.spec; }
  [[nodiscard]] std::size_t site() const { return grant_.taken.site; }
  [[nodiscard]] bool was_warm() const { return grant_.was_warm; }
  [[nodiscard]] PlacementReason placement() const { return grant_.placement; }

  // For its programs' timeouts.
  [[nodiscard]] ProgramClock& program_clock() const;

  // The memory that its price is that of.
  [[nodiscard]] std::int64_t billed_bytes() const { return grant_.taken.billed_bytes; }

  // Changes what it counts for against its site's memory, and not its price.
  void count_as(std::int64_t bytes);

  [[nodiscard]] DenialMark denial_mark() const { return grant_.denials ? grant_.denials->mark() : 0; }
  [[nodiscard]] std::vector<Denial> denials(DenialMark since = 0) const {
    return grant_.denials ? grant_.denials->since(since) : std::vector<Denial>();
  }

  // What the sandbox's site says of it: see Site.
  [[nodiscard]] Instant latest_end() const;
  [[nodiscard]] bool is_out_of_budget() const;

  // What the ledger's `end_reason` will be. It must be a literal.
  void set_end_reason(const char* reason) { end_reason_ = reason; }

  // Returns what it cost. The sandbox may not be used afterwards.
  Meter::Charge end();

 private:
  Scheduler* scheduler_;
  Grant grant_;
  const char* end_reason_ = "used";
};

}  // namespace sandfleet
