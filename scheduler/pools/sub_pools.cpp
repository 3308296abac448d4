#include "scheduler/pools/sub_pools.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace sandfleet {

namespace {

constexpr Duration kHintGrace = std::chrono::seconds(2);  // The pool's sizer also keeps a hint for a little longer.

}  // namespace

void SubPools::reset(Kind kind) {
  stop_bases();
  measured_base_bytes_.reset();
  if (std::exchange(kind_, kind) != kind) forget_tenants();
}

void SubPools::forget_tenants() {
  owned_.clear();
  sub_pools_.assign(1, SubPool());
  demand_ = {};
}

SubPool& SubPools::claim(TenantId tenant) {
  if (kind_ != Kind::zygotes) return sub_pools_.front();
  SubPool*& own = owned_[tenant];
  if (own == nullptr) {
    const auto spare = std::ranges::max_element(sub_pools_, {}, [](const SubPool& each) {
      return std::tuple(each.owner == kNoTenant, each.ready, each.starting, each.base() != nullptr);
    });
    own = spare->owner == kNoTenant ? &*spare : &sub_pools_.emplace_back();
    own->owner = tenant;
    own->share.is_kept = false;  // It was kept as a spare, which gives its owner no edge over other tenants.
  }
  own->has_waiters = true;
  return *own;
}

void SubPools::note_lease(SubPool& sub_pool, Instant now) {
  if (kind_ != Kind::zygotes) return;
  demand_.note_lease(sub_pool.owner, std::exchange(sub_pool.has_served, true), now);
  sub_pool.hinted = std::max(0, sub_pool.hinted - 1);
}

void SubPools::note_hint(TenantId tenant, int runs, Duration within, Instant now) {
  if (kind_ != Kind::zygotes || runs == 0) return;
  SubPool& sub_pool = claim(tenant);
  sub_pool.hinted = std::min(kMostWarm, (now < sub_pool.hinted_until ? sub_pool.hinted : 0) + runs);
  sub_pool.hinted_until = std::max(sub_pool.hinted_until, now + within + kHintGrace);
}

void SubPools::share_target(int target, int warm_max, Instant now) {
  added_to_target_ = 0;
  if (sub_pools_.size() == 1 && demand_.of_newcomers() == 0) {
    sub_pools_.front().share = {target, true};
    return;
  }
  std::vector<ZygoteView> zygotes;
  zygotes.reserve(sub_pools_.size());
  for (const SubPool& each : sub_pools_) {
    const bool is_owned = each.owner != kNoTenant;
    zygotes.push_back({is_owned, is_owned ? demand_.of(each.owner) : 0, each.unused(), each.share.is_kept,
                       now < each.hinted_until ? each.hinted : 0});
  }
  const std::vector<ZygoteShare> shares = share_among_zygotes(zygotes, {target, warm_max, demand_.of_newcomers()});
  sub_pools_.resize(shares.size());
  auto share = shares.begin();
  for (SubPool& each : sub_pools_) {
    each.share = *share++;
    added_to_target_ += each.share.target;
  }
  added_to_target_ -= target;
  remove_unneeded();
}

// A zygote that a lease keeps running may as well serve its owner again.
void SubPools::remove_unneeded() {
  for (auto sub_pool = sub_pools_.begin(); sub_pool != sub_pools_.end() && sub_pools_.size() > 1;) {
    const bool has_waiters = std::exchange(sub_pool->has_waiters, false);
    if (has_waiters || sub_pool->share.is_kept || sub_pool->unused() > 0 ||
        sub_pool->base_state() == BaseState::in_use) {
      ++sub_pool;
      continue;
    }
    sub_pool->stop_bases();
    owned_.erase(sub_pool->owner);
    sub_pool = sub_pools_.erase(sub_pool);
  }
}

void SubPools::add_views(const PoolView& whole, std::int64_t site_bytes, bool is_resting,
                         std::vector<PoolView>& views) {
  const std::size_t first = views.size();
  int warm_min_left = whole.warm_min;
  for (SubPool& sub_pool : sub_pools_) {
    sub_pool.review_bases();
    sub_pool.view_index = views.size();
    PoolView& view = views.emplace_back(whole);
    view.ready = sub_pool.ready;
    view.starting = sub_pool.starting;
    view.target = sub_pool.share.target;
    if (kind_ != Kind::without_bases) describe_base(sub_pool, site_bytes, is_resting, view);
    if (sub_pools_.size() == 1) return;

    view.backs_off_with = first;
    view.wants_trial = whole.wants_trial && sub_pool.view_index == first;
    view.warm_min = std::min(view.target, warm_min_left);
    warm_min_left -= view.warm_min;
    // The sub-pool's last sandbox is worth as much as the pool's last.
    view.worth_of = [worth_of = whole.worth_of, all = std::max(1, whole.target), own = std::max(1, view.target)](
                        int nth) { return worth_of(static_cast<int>(((std::int64_t{nth} * all) + own - 1) / own)); };
  }
}

void SubPools::describe_base(const SubPool& sub_pool, std::int64_t site_bytes, bool is_resting, PoolView& view) const {
  view.base = sub_pool.base_state();
  const bool is_absent = view.base == BaseState::absent;
  view.base_bytes = is_absent ? expected_base_bytes(view.lease_bytes, site_bytes) : sub_pool.base_bytes();
  if (is_absent && is_resting) view.base = BaseState::resting;

  // A base of unknown size starts within the room of the run that waits for it, as the run cannot begin before it is
  // measured. And a template that is as large as the site must still be able to run there alone.
  const bool is_estimate = !measured_base_bytes_ && (is_absent || !sub_pool.base()->is_ready);
  const std::int64_t room = is_estimate && sub_pool.ready == 0 ? view.lease_bytes : site_bytes;
  view.lease_bytes = std::max(view.warm_bytes, std::min(view.lease_bytes, room - view.base_bytes));
}

std::int64_t SubPools::expected_base_bytes(std::int64_t lease_bytes, std::int64_t site_bytes) const {
  constexpr std::int64_t kSpawnerBytes = 4 * kMiB;
  // What a zygote imports can be of any size, and many that start at once must not pass the kernel's cap together.
  const std::int64_t estimate = std::min(kind_ == Kind::zygotes ? lease_bytes : kSpawnerBytes, site_bytes / 4);
  return measured_base_bytes_.value_or(estimate);
}

std::int64_t SubPools::idle_base_bytes() const {
  std::int64_t bytes = 0;
  for (const SubPool& sub_pool : sub_pools_)
    bytes += sub_pool.base_state() == BaseState::idle ? sub_pool.base_bytes() : 0;
  return bytes;
}

void SubPools::stop_bases() {
  for (SubPool& sub_pool : sub_pools_) sub_pool.stop_bases();
}

}  // namespace sandfleet
