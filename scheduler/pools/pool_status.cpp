#include "scheduler/pools/pool_status.hpp"

namespace sandfleet {

PoolStatus status_of(const Pool& pool, bool is_closing) {
  const Sizer& sizer = pool.target.sizer();
  const Target target =
      is_closing ? Target{0, TargetReason::draining} : pool.target.allowed(pool.sub_pools.added_to_target());
  return {.template_name = pool.spec->name,
          .backend = pool.spec->backend,
          .ready = static_cast<int>(pool.ready.size()),
          .starting = pool.starting(),
          .busy = pool.busy(),
          .stopping = pool.stopping(),
          .target = target.size,
          .failed_starts = pool.health.failed_starts(),
          .failure = pool.health.failure(),
          .shortage = pool.shortage(),
          .reason = target.reason,
          .goal = sizer.goal(),
          .expected_runs_per_second = sizer.forecast().per_second(),
          .hinted_runs = sizer.hinted_runs(),
          .start_time = sizer.start_time(),
          .hit_rate = sizer.hit_rate()};
}

}  // namespace sandfleet
