#pragma once

#include <memory>
#include <vector>

#include "pool/dispatch.hpp"
#include "pool/tenant_demand.hpp"
#include "pool/zygote_shares.hpp"
#include "scheduler/base_book.hpp"

namespace sandfleet {

// The part of a pool whose sandboxes can stand in for one another. A pool that forks from zygotes has a source for each
// zygote, and any other pool has just one. A source outlasts its base: one that is stopped, lost or renewed is
// followed by another for the same owner.
class Source {
 public:
  TenantId owner = kNoTenant;  // Set once. Only sources with a zygote get one.
  int ready = 0;
  int starting = 0;
  ZygoteShare share;
  bool has_waiters = false;  // Since the shares were last worked out.
  bool has_served = false;
  int hinted = 0;  // The runs that its owner has announced, which lapse at `hinted_until`.
  Instant hinted_until;
  std::size_t view_index = 0;  // In the dispatch under way.

  [[nodiscard]] int unused() const { return ready + starting; }

  // Null if none is running or starting.
  [[nodiscard]] const std::shared_ptr<CountedBase>& base() const { return base_; }

  // Either absent, idle or in use.
  [[nodiscard]] BaseState base_state() const;

  // Of all the bases that `stop_bases` would let go of.
  [[nodiscard]] std::int64_t base_bytes() const;

  void set_base(std::shared_ptr<CountedBase> base);
  void stop_bases();

  // The forks of one zygote are alike even for its owner, whose programs may come from many people. So what one program
  // learns of them should not hold for long.
  [[nodiscard]] bool is_due_for_renewal(Instant now) const;

  // The present base serves until this one is ready.
  void renew_with(std::shared_ptr<CountedBase> successor);

  // Changes over to a successor that is ready, and lets go of the bases that are of no more use.
  void review_bases();

 private:
  std::shared_ptr<CountedBase> base_;
  std::shared_ptr<CountedBase> successor_;
  std::vector<std::shared_ptr<CountedBase>> predecessors_;  // Replaced, with unused sandboxes left.
  Instant renew_at_;
};

// Where one sandbox comes from. It keeps the counts of its source and its base as the sandbox changes state.
class SandboxOrigin {
 public:
  SandboxOrigin() = default;

  // The sandbox begins to start.
  explicit SandboxOrigin(Source& source);

  [[nodiscard]] bool is_from(const Source& source) const { return source_ == &source; }

  void note_ready();
  void note_leased();

  // The sandbox is stopping or has failed to start, whatever its state was. A second call does nothing.
  void note_ended();

 private:
  void leave_source();

  Source* source_ = nullptr;  // Only while the sandbox is unused, as the source may be removed after that.
  std::shared_ptr<CountedBase> base_;
  bool is_ready_ = false;
};

}  // namespace sandfleet
