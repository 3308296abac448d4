#include "scheduler/pools/pool_status.hpp"

namespace sandfleet {

PoolStatus status_of(const Pool& pool, bool is_closing) {
  PoolStatus status{.template_name = pool.spec->name,
                    .backend = pool.spec->backend,
                    .ready = static_cast<int>(pool.ready.size()),
                    .starting = pool.starting(),
                    .busy = pool.busy(),
                    .stopping = pool.stopping(),
                    .failed_starts = pool.health.failed_starts(),
                    .failure = pool.health.failure(),
                    .shortage = pool.shortage(),
                    .is_dormant = pool.is_dormant,
                    .reason = is_closing ? TargetReason::draining : TargetReason::warm_min,
                    .goal = pool.target.goal()};
  if (!pool.target.has_sizer()) return status;

  if (!is_closing) {
    const Target target = pool.target.allowed(pool.sub_pools.added_to_target());
    status.target = target.size;
    status.reason = target.reason;
  }
  const Sizer& sizer = pool.target.sizer();
  status.goal = sizer.goal();
  status.expected_runs_per_second = sizer.forecast().per_second();
  status.hinted_runs = sizer.hinted_runs();
  status.start_time = sizer.start_time();
  status.hit_rate = sizer.hit_rate();
  return status;
}

}  // namespace sandfleet
