#pragma once

#include <memory>
#include <vector>

#include "pool/dispatch.hpp"
#include "pool/tenant_demand.hpp"
#include "pool/zygote_shares.hpp"
#include "scheduler/capacity/base_book.hpp"

namespace sandfleet {

// The part of a pool whose sandboxes can stand in for one another. A pool that forks from zygotes has a sub-pool for
// each zygote, and any other pool has just one. A sub-pool outlasts its base: one that is stopped, lost or renewed is
// followed by another for the same owner. The pool's SubPools own it, and remove it when it is no longer needed.
class SubPool {
 public:
  TenantId owner = kNoTenant;  // Set once. Only sub-pools with a zygote get one.
  int ready = 0;
  int starting = 0;
  ZygoteShare share;
  bool has_waiters = false;  // Whether a lease has waited here since the shares were last worked out.
  bool has_served = false;
  int hinted = 0;  // The runs that its owner has announced, which lapse at `hinted_until`.
  Instant hinted_until;
  std::size_t view_index = 0;  // Its place among the pool views of the dispatch under way.

  [[nodiscard]] int unused() const { return ready + starting; }

  // Null if no base is running or starting.
  [[nodiscard]] const std::shared_ptr<CountedBase>& base() const { return base_; }

  // Either absent, idle or in use.
  [[nodiscard]] BaseState base_state() const;

  // The memory of all the bases that `stop_bases` would let go of.
  [[nodiscard]] std::int64_t base_bytes() const;

  void set_base(std::shared_ptr<CountedBase> base);
  void stop_bases();

  // The forks of one zygote share a memory layout and a hash seed, and one tenant's programs may come from many people.
  // So a zygote is replaced every ten minutes, and what one program learns of it does not hold for long.
  [[nodiscard]] bool is_due_for_renewal(Instant now) const;

  // The present base serves until `successor` is ready.
  void renew_with(std::shared_ptr<CountedBase> successor);

  // Changes over to a successor that is ready, and lets go of the bases that are of no more use.
  void review_bases();

 private:
  std::shared_ptr<CountedBase> base_;
  std::shared_ptr<CountedBase> successor_;
  std::vector<std::shared_ptr<CountedBase>> predecessors_;  // Replaced, with unused sandboxes left.
  Instant renew_at_;
};

// Where one sandbox comes from. This keeps the counts of its sub-pool and its base as the sandbox changes state.
class SandboxOrigin {
 public:
  SandboxOrigin() = default;

  // The sandbox begins to start.
  explicit SandboxOrigin(SubPool& sub_pool);

  [[nodiscard]] bool is_from(const SubPool& sub_pool) const { return sub_pool_ == &sub_pool; }

  void note_ready();
  void note_leased();

  // The sandbox is stopping or has failed to start, whatever its state was. A second call does nothing.
  void note_ended();

 private:
  void leave_sub_pool();

  SubPool* sub_pool_ = nullptr;  // Only while the sandbox is unused, as the sub-pool may be removed after that.
  std::shared_ptr<CountedBase> base_;
  bool is_ready_ = false;
};

}  // namespace sandfleet
