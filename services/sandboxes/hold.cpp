#include "services/sandboxes/hold.hpp"

#include <spdlog/spdlog.h>

#include "services/sandboxes/memory_grants.hpp"

namespace sandfleet {

Hold::Hold(Executor executor, Clock& clock, Meter& meter, Lease lease)
    : executor_(std::move(executor)),
      clock_(clock),
      meter_(meter),
      lease_(std::make_shared<Lease>(std::move(lease))),
      spec_(lease_->spec()) {
  if (auto moved = lease_->sandbox().moved_folders()) {
    spec_.work_folder = std::move(moved->work);
    payload_folder_ = std::move(moved->payload);
  }
}

std::shared_ptr<Lease> Hold::held() const {
  if (!lease_) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
  return lease_;
}

double Hold::cost_usd() const { return earlier_usd_ + (lease_ ? meter_.charge_so_far(lease_->id()).usd : 0); }

Task<bool> Hold::ran_out_of_memory() {
  const std::shared_ptr<Lease> lease = lease_;
  if (!lease) co_return false;
  const int kills = co_await lease->sandbox().out_of_memory_kills(/*is_suspected=*/true);
  if (kills <= known_kills_) co_return false;
  ++known_kills_;  // Another command may have been killed too, and have yet to ask.
  co_return true;
}

Task<bool> Hold::set_paused(bool is_paused) {
  while (is_switching_) co_await switched_.wait();
  const std::shared_ptr<Lease> lease = held();
  if (is_paused == is_paused_) co_return false;
  is_switching_ = true;
  std::optional<Refusal> failure;
  try {
    if (!is_stalled_) co_await lease->sandbox().set_frozen(is_paused);
    is_paused_ = is_paused;
    clock_stop_ = is_stalled_ || is_paused_ ? stop_timeouts() : nullptr;
    earlier_usd_ += meter_.shift(lease->id(), is_paused ? SandboxState::paused : SandboxState::busy).usd;
    meter_.commit_soon();
  } catch (const Refused& refused) {
    failure = refused.refusal();
  }
  if (failure) co_await lease->sandbox().set_frozen(false);  // Some of its processes may have stopped.
  is_switching_ = false;
  switched_.notify();
  if (failure) throw Refused(*failure);
  co_return true;
}

Task<CallReservation> Hold::reserve_for_call(std::stop_token stop) const {
  if (grants_ == nullptr) co_return nullptr;
  co_return co_await grants_->reserve_for_call(*this, std::move(stop));
}

Task<> Hold::await_unstalled() const {
  if (grants_ != nullptr) co_await grants_->await_unstalled(*this);
}

Task<> Hold::set_stalled(bool is_stalled) {
  while (is_switching_) co_await switched_.wait();
  const std::shared_ptr<Lease> lease = lease_;
  if (!lease) co_return;
  is_switching_ = true;
  is_stalled_ = is_stalled;
  clock_stop_ = is_stalled_ || is_paused_ ? stop_timeouts() : nullptr;
  try {
    if (!is_paused_) co_await lease->sandbox().set_frozen(is_stalled);
  } catch (const Refused& refused) {
    spdlog::warn("a sandbox that waits for memory has not stopped yet: {}", refused.what());
  }
  is_switching_ = false;
  switched_.notify();
}

void Hold::end(EndReason reason) {
  if (!lease_) return;
  if (grants_ != nullptr) std::exchange(grants_, nullptr)->remove(*this);
  earlier_usd_ = cost_usd();
  lease_->set_end_reason(name_of(reason));
  lease_->sandbox().on_lost({});
  lease_->sandbox().kill();
  lease_.reset();
}

}  // namespace sandfleet
