#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <stop_token>
#include <unordered_map>
#include <vector>

#include "pool/dispatch.hpp"
#include "pool/start_backoff.hpp"
#include "scheduler/meter.hpp"
#include "scheduler/sites/site.hpp"
#include "scheduler/sub_pools.hpp"

namespace sandfleet {

// The memory that a site's long-lived sandboxes have reserved together, and the memory that they pay for.
struct LongLivedMemory {
  std::int64_t reserved_bytes = 0;
  std::int64_t billed_bytes = 0;

  bool operator==(const LongLivedMemory&) const = default;
};

struct SiteMemory {
  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;  // Negative while memory that has been granted is still in use by others.
  std::int64_t base_bytes = 0;  // What bases need for the present leases and one more.
};

// Every sandbox from its start to its end, counted and metered. It does as it is told, and decides nothing.
class Fleet {
 public:
  // The base that is to build a sandbox, or why there can be none. Null for a backend that has no bases.
  using Builder = OrStartFailure<std::shared_ptr<BaseHandle>>;

  struct Start {
    std::shared_ptr<const Template> spec;
    Instant ordered;
    Builder builder;
    SandboxOrigin provenance;
    std::stop_source stop;
    std::optional<SandboxId> remains;  // Of a start that opened a row and gave no sandbox.
    const char* end_reason = "never_created";
    std::optional<Load> cancelled;  // What it counts for, as stopping, until it has unwound.
  };

  struct Pool {
    std::shared_ptr<const Template> spec;
    std::size_t site = 0;
    bool is_removed = false;
    std::deque<SandboxId> ready;
    std::deque<SandboxId> outdated;  // Of an earlier template, so never handed out. They count as stopping.
    std::list<Start*> starts;        // Oldest first, without those that were cancelled.
    SubPools sources;
    int busy = 0;
    int stopping = 0;
    int generation = 0;        // Rises when its sandboxes are outdated.
    int provisions = 0;        // Under way.
    bool wants_trial = false;  // It is to be provisioned as soon as there is room for a base.
    std::optional<std::int64_t> measured_bytes;
    StartBackoff backoff;
    std::optional<StartFailure> failure;  // Of the last start.
    std::int64_t failed_starts = 0;
    std::optional<Duration> start_time;  // Of the last that succeeded.
    int early_losses = 0;
    Instant last_early_loss;
    std::int64_t leases = 0;
    Duration busy_time{};  // Of all its leases, up to `counted_until`.
    Instant counted_until;

    [[nodiscard]] int starting() const { return static_cast<int>(starts.size()); }
    [[nodiscard]] Duration busy_time_at(Instant now) const { return busy_time + (busy * (now - counted_until)); }
    [[nodiscard]] Duration expected_start_time() const {
      return start_time.value_or(std::chrono::seconds(is_cloud(spec->backend) ? 2 : 0));
    }

    // What fails a cloud's starts tends to fail its ready sandboxes too, and there that takes long to show.
    // With several sources, what is ready may be another tenant's.
    [[nodiscard]] bool is_failing() const {
      return failure && (ready.empty() || is_cloud(spec->backend) || sources.size() > 1);
    }
    [[nodiscard]] bool is_unavailable() const { return failure && failure->is_unavailable; }
    [[nodiscard]] bool is_empty() const { return ready.empty() && starting() + busy + stopping + provisions == 0; }
  };

  struct Taken {
    SandboxId id = 0;
    Sandbox* sandbox = nullptr;
    Instant ready_at;
    std::shared_ptr<const Template> spec;
    std::size_t site = 0;
    std::int64_t billed_bytes = 0;
  };

  // None is called from within a call.
  struct Listeners {
    std::function<void()> changed;  // A count has changed by itself.
    std::function<void(std::size_t pool, Duration time)> started;
  };

  Fleet(Executor executor, Clock& clock, const Sites& sites, Meter& meter, Listeners listeners);

  [[nodiscard]] const std::deque<Pool>& pools() const { return pools_; }
  [[nodiscard]] SubPools& sources_of(std::size_t pool) { return pools_[pool].sources; }
  [[nodiscard]] PoolView view(std::size_t pool) const;
  [[nodiscard]] Footprint footprint(const Pool& pool) const;
  [[nodiscard]] std::optional<std::string> shortage(const Pool& pool) const {
    return site_of(pool).shortage(*pool.spec);
  }
  [[nodiscard]] bool is_empty() const;

  [[nodiscard]] std::size_t site_count() const { return sites_.size(); }
  [[nodiscard]] const Site& site(std::size_t index) const { return *sites_[index].site; }
  [[nodiscard]] const std::vector<std::size_t>& pools_at(std::size_t site) const { return sites_[site].pools; }
  [[nodiscard]] BaseBook& bases_at(std::size_t site) { return sites_[site].bases; }
  [[nodiscard]] SiteView site_view(std::size_t site) const;
  [[nodiscard]] SiteMemory memory_at(std::size_t site) const;
  [[nodiscard]] const LongLivedMemory& long_lived_at(std::size_t site) const { return sites_[site].long_lived; }

  // Throws std::out_of_range if no site offers it.
  [[nodiscard]] std::size_t site_of(std::string_view backend) const;

  // Why no lease of this pool can be served for now, however long it waits its turn. Given a `source`, only that
  // one's sandboxes count.
  [[nodiscard]] std::optional<Refusal> standing_refusal(std::size_t pool, const Source* source = nullptr) const;

  // A pool keeps its place for good, also when it is removed and comes back.
  void add_pool(Template spec);

  // Returns whether that outdates its sandboxes.
  bool change_pool(std::size_t pool, Template spec);
  void remove_pool(std::size_t pool);
  void discard_outdated(std::size_t pool, std::size_t leave);

  // Provisions again what was unavailable, when its backoff allows. That makes no sandbox, as a start would.
  void retry_unavailable();
  void discard_expiring();

  // A backend that hangs fails no start for a long time, and leases that have another should not wait that out.
  void note_if_stalled(std::size_t index);

  void start(std::size_t pool, Source& source);
  void cancel_start(std::size_t pool, const Source& source);
  void evict(std::size_t pool, const Source& source);
  [[nodiscard]] Taken take(std::size_t pool, Source& source, Attribution payer);

  // Provisions a pool that wants a trial, with the base of that source.
  void try_base(std::size_t pool, Source& source);

  // Starts a successor to the source's zygote, if one is due and the site has room to spare.
  void renew_zygote(std::size_t pool, Source& source);

  // Changes what a lease counts for, and not its price.
  void recount(SandboxId id, std::int64_t bytes);

  // Each long-lived sandbox counts for what it pays for, and this corrects their sum to what they have reserved.
  void set_long_lived(std::size_t site, LongLivedMemory memory) { sites_[site].long_lived = memory; }

  // Ends a lease and returns its charge. The sandbox is torn down by `tear_down_released`.
  Meter::Charge release(SandboxId id, const char* end_reason);
  void tear_down_released();

  // Fails the starts under way, and any later one. Each base ends with its last sandbox.
  void abandon_starts();

 private:
  struct SiteUse {
    Site* site = nullptr;
    BaseBook bases;
    std::vector<std::size_t> pools;
    Load leased;
    Load stopping;
    Instant last_stop;
    std::int64_t unbilled_bytes = 0;  // The part of `leased` and `stopping` that is not paid for.
    LongLivedMemory long_lived;
  };

  struct Member {
    std::size_t pool = 0;
    SandboxState state = SandboxState::idle;
    std::unique_ptr<Sandbox> sandbox;
    SandboxOrigin provenance;
    Instant ready_at;
    std::int64_t bytes = 0;  // What it counts for once it is no longer ready.
    std::int64_t unbilled_bytes = 0;
  };

  // Learns whether the template can run, and spares its first start the wait.
  void provision(std::size_t pool);
  void outdate(std::size_t pool);
  Task<> run_provision(std::size_t index, std::shared_ptr<const Template> spec, int generation, Builder builder);
  [[nodiscard]] Builder builder_of(Pool& pool, Source& source);
  [[nodiscard]] std::shared_ptr<CountedBase> start_base(Pool& pool);
  void cancel(Pool& pool, Start& start);
  [[nodiscard]] std::deque<SandboxId>::iterator oldest_ready(Pool& pool, const Source& source);
  Task<> run_start(std::size_t index, std::unique_ptr<Start> start);
  Task<OrStartFailure<void>> bring_up(std::size_t index, Start& start);
  void admit(SandboxId id, std::size_t index, std::unique_ptr<Sandbox> sandbox, SandboxOrigin provenance);
  static void note_success(Pool& pool);
  void note_failure(Pool& pool, int streak_at_start, StartFailure failure);
  void note_idle_loss(const Member& member);
  void discard_idle(SandboxId id, const char* reason);
  Meter::Charge mark_stopping(SandboxId id, std::int64_t bytes);
  Task<> tear_down(SandboxId id, const char* reason);

  [[nodiscard]] Load unleased_room(const SiteUse& use) const;
  void count_stopping(Pool& pool, Load load);
  void count_stopped(Pool& pool, Load load);
  void count_busy(Pool& pool, int change);

  [[nodiscard]] Site& site_of(const Pool& pool) const { return *sites_[pool.site].site; }
  [[nodiscard]] std::int64_t warm_bytes(const Pool& pool) const { return footprint(pool).warm_bytes; }

  Executor executor_;
  Clock& clock_;
  std::vector<SiteUse> sites_;
  Meter& meter_;
  Listeners listeners_;
  std::deque<Pool> pools_;
  std::unordered_map<SandboxId, Member> members_;
  std::vector<std::pair<SandboxId, const char*>> released_;  // Each with its end reason.
  std::stop_source abandon_;
};

}  // namespace sandfleet
