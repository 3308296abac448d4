#include "scheduler/sub_pool.hpp"

#include <algorithm>
#include <utility>

namespace sandfleet {
namespace {

constexpr Duration kZygoteLifetime = std::chrono::minutes(10);

void let_go_of(std::shared_ptr<CountedBase>& base) {
  if (base) std::exchange(base, nullptr)->handle.reset();
}

}  // namespace

BaseState Source::base_state() const {
  if (!base_) return BaseState::absent;
  const auto is_leased = [](const auto& base) { return base->leases > 0; };
  return is_leased(base_) || std::ranges::any_of(predecessors_, is_leased) ? BaseState::in_use : BaseState::idle;
}

std::int64_t Source::base_bytes() const {
  std::int64_t bytes = (base_ ? base_->bytes : 0) + (successor_ ? successor_->bytes : 0);
  for (const auto& base : predecessors_) bytes += base->bytes;
  return bytes;
}

void Source::set_base(std::shared_ptr<CountedBase> base) {
  if (base_) predecessors_.push_back(std::move(base_));
  base_ = std::move(base);
  if (base_) renew_at_ = base_->began + kZygoteLifetime;
}

void Source::stop_bases() {
  let_go_of(base_);
  let_go_of(successor_);
  for (auto& base : predecessors_) let_go_of(base);
  predecessors_.clear();
}

bool Source::is_due_for_renewal(Instant now) const { return base_ && !successor_ && now >= renew_at_; }

void Source::renew_with(std::shared_ptr<CountedBase> successor) {
  successor_ = std::move(successor);
  renew_at_ = successor_->began + kZygoteLifetime;  // So that one which fails is not tried again at once.
}

void Source::review_bases() {
  if (successor_ && !successor_->is_usable()) let_go_of(successor_);
  const bool is_lost = base_ && !base_->is_usable();
  if (is_lost || (successor_ && successor_->is_ready)) set_base(std::exchange(successor_, nullptr));
  for (auto& base : predecessors_) {
    if (base->unused == 0) let_go_of(base);
  }
  std::erase(predecessors_, nullptr);
}

SandboxOrigin::SandboxOrigin(Source& source) : source_(&source), base_(source.base()) {
  ++source.starting;
  if (base_) ++base_->unused;
}

void SandboxOrigin::note_ready() {
  --source_->starting;
  ++source_->ready;
  is_ready_ = true;
}

void SandboxOrigin::note_leased() {
  leave_source();
  if (base_) ++base_->leases;
}

void SandboxOrigin::note_ended() {
  if (source_ != nullptr) {
    leave_source();
  } else if (base_) {
    --base_->leases;
  }
  base_.reset();
}

void SandboxOrigin::leave_source() {
  --(is_ready_ ? source_->ready : source_->starting);
  source_ = nullptr;
  if (base_) --base_->unused;
}

}  // namespace sandfleet
