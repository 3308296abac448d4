#include "scheduler/pools/sub_pool.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace sandfleet {
namespace {

constexpr Duration kZygoteLifetime = std::chrono::minutes(10);

void let_go_of(std::shared_ptr<CountedBase>& base) {
  if (base) std::exchange(base, nullptr)->handle.reset();
}

}  // namespace

BaseState SubPool::base_state() const {
  if (!base_) return BaseState::absent;
  const auto is_leased = [](const auto& base) { return base->leases > 0; };
  return is_leased(base_) || std::ranges::any_of(predecessors_, is_leased) ? BaseState::in_use : BaseState::idle;
}

std::int64_t SubPool::base_bytes() const {
  std::int64_t bytes = (base_ ? base_->bytes : 0) + (successor_ ? successor_->bytes : 0);
  for (const auto& base : predecessors_) bytes += base->bytes;
  return bytes;
}

void SubPool::set_base(std::shared_ptr<CountedBase> base) {
  if (base_) predecessors_.push_back(std::move(base_));
  base_ = std::move(base);
  if (base_) renew_at_ = base_->began + kZygoteLifetime;
}

void SubPool::stop_bases() {
  let_go_of(base_);
  let_go_of(successor_);
  for (auto& base : predecessors_) let_go_of(base);
  predecessors_.clear();
}

bool SubPool::is_due_for_renewal(Instant now) const { return base_ && !successor_ && now >= renew_at_; }

void SubPool::renew_with(std::shared_ptr<CountedBase> successor) {
  successor_ = std::move(successor);
  renew_at_ = successor_->began + kZygoteLifetime;  // So that one which fails is not tried again at once.
}

void SubPool::review_bases() {
  if (successor_ && !successor_->is_usable()) let_go_of(successor_);
  const bool is_lost = base_ && !base_->is_usable();
  if (is_lost || (successor_ && successor_->is_ready)) set_base(std::exchange(successor_, nullptr));
  for (auto& base : predecessors_) {
    if (base->unused == 0) let_go_of(base);
  }
  std::erase(predecessors_, nullptr);
}

SandboxOrigin::SandboxOrigin(SubPool& sub_pool) : sub_pool_(&sub_pool), base_(sub_pool.base()) {
  ++sub_pool.starting;
  if (base_) ++base_->unused;
}

void SandboxOrigin::note_ready() {
  --sub_pool_->starting;
  ++sub_pool_->ready;
  is_ready_ = true;
}

void SandboxOrigin::note_leased() {
  leave_sub_pool();
  if (base_) ++base_->leases;
}

void SandboxOrigin::note_ended() {
  if (sub_pool_ != nullptr) {
    leave_sub_pool();
  } else if (base_) {
    --base_->leases;
  }
  base_.reset();
}

void SandboxOrigin::leave_sub_pool() {
  assert(sub_pool_ != nullptr && (is_ready_ ? sub_pool_->ready : sub_pool_->starting) > 0);
  assert(!base_ || base_->unused > 0);
  --(is_ready_ ? sub_pool_->ready : sub_pool_->starting);
  sub_pool_ = nullptr;
  if (base_) --base_->unused;
}

}  // namespace sandfleet
