// The part of LongLivedSandbox that takes snapshots, rolls back to them, and saves and restores its processes.
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/at_exit.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {

// A sandbox with a lease takes calls meanwhile, and must be able to stall, so only a saved one holds the turn.
Task<std::shared_ptr<Snapshot>> LongLivedSandbox::snapshot(SnapshotOrder order) {
  if (saved_files_ == nullptr) {
    throw Refused(RefusalCode::unsupported,
                  fmt::format("snapshots need the backend local, and this sandbox is on {}", spec().backend));
  }
  const InUse use = mark_in_use();
  if (is_lost_) note_loss();
  std::shared_ptr<void> turn = co_await await_turn_to_change();
  if (ending_ || has_departed_) std::ignore = live_lease();
  // After a pause without memory, an earlier checkpoint stays on the disk until the sandbox resumes.
  const bool lacks_processes = is_saved() && !is_checkpointed() && order.memory != MemoryWish::no;
  constexpr const char* kNoProcesses = "the sandbox has lost its processes";
  if (lacks_processes && order.memory == MemoryWish::required)
    throw Refused(RefusalCode::unsupported, fmt::format("cannot take the snapshot: {}", kNoProcesses));
  if (lacks_processes) order.memory = MemoryWish::no;
  if (lease_) turn.reset();
  const auto snapshot = std::make_shared<Snapshot>(
      with_.scheduler,
      SnapshotRecord{
          .id = order.name, .sandbox = identity().id, .payer = options().payer, .spec = spec(), .env = options().env});
  KeptMemory memory;
  try {
    memory = co_await saved_files_->snapshot(identity().id, std::move(order));
  } catch (const Refused&) {
    if (ending_) std::ignore = live_lease();
    throw;
  }
  SnapshotRecord& record = snapshot->record;
  record.taken = std::chrono::floor<std::chrono::milliseconds>(with_.clock.wall_time());
  record.memory_bytes = memory.bytes;
  record.contexts = contexts_.records();
  record.program_age = program_age();
  snapshot->why_no_memory = lacks_processes ? kNoProcesses : std::move(memory.why_not);
  co_return snapshot;
}

Task<> LongLivedSandbox::roll_back(SnapshotStart to, std::stop_token stop) {
  const SnapshotRecord& then = to.snapshot->record;
  if (then.payer.tenant != options().payer.tenant)
    throw Refused(RefusalCode::invalid_field, "snapshot: belongs to another tenant than the sandbox");
  if (then.spec.name != spec().name || then.spec.backend != spec().backend) {
    throw Refused(RefusalCode::invalid_field,
                  fmt::format("snapshot: is of template {} on {}, and the sandbox of {} on {}", then.spec.name,
                              then.spec.backend, spec().name, spec().backend));
  }
  const InUse use = mark_in_use();
  // One at a time, since the new lease is admitted in place of the old one.
  while (is_rolling_back_) co_await changed_.wait();
  is_rolling_back_ = true;
  const AtExit let_next_begin([this] {
    is_rolling_back_ = false;
    changed_.notify();
  });
  if (ending_ || has_departed_) std::ignore = live_lease();
  LongLivedLease lease = co_await acquire_again(to.snapshot->source(to.memory), stop);
  KeptMemory memory = to.snapshot->checked(lease.lease.sandbox().restored(), to.memory);

  std::shared_ptr<void> turn = co_await await_turn_to_change();
  co_await give_size_to(lease.lease);  // Only with the turn, as the size may change until then.
  if (ending_ || has_departed_) std::ignore = live_lease();
  throw_if_cancelled(stop);
  const bool had_lease = has_processes();
  if (had_lease) kill_lease("rolled_back");
  log("rolled back to " + then.id);
  was_rolled_back_ = true;
  commands_.clear();
  contexts_.replace(contexts_.records());
  if (memory.is_kept()) record_.program_age = then.program_age;
  try {
    co_await keep(std::move(lease), /*restores_files=*/true);
  } catch (const Refused&) {
    if (had_lease && !ending_ && !has_departed_) become_saved(with_.clock.wall_time());
    throw;
  }
  contexts_.replace(then.contexts);
  restored_ = std::move(memory);
  if (restored_.is_kept()) begin_adoption(/*reseeds=*/then.sandbox != identity().id);
  Lifetime& lifetime = record_.lifetime;
  const Duration least_life = is_paused() && !is_only_idle() ? options().time_to_live : Duration(0);
  if (is_paused()) lifetime.end_pause(age());
  set_time_to_live(std::max(least_life, lifetime.expires - age()));
  turn.reset();
  co_await commit();
}

// Checkpoints. Where the site has MemoryGrants, that takes these steps, in turn with its others for this sandbox.

Task<> LongLivedSandbox::try_checkpoint() {
  const Checkpoints* checkpoints = lease_ ? lease_->sandbox().checkpoints() : nullptr;
  if (is_paused() || is_checkpointed() || checkpoints == nullptr || !checkpoints->can_checkpoint()) co_return;
  Task<> steps = memory_grants_ != nullptr ? memory_grants_->checkpoint(lease_->id())
                                           : save_processes(shared_from_this(), /*only_if_idle=*/false);
  co_await std::move(steps);
}

// A sandbox that fails to wake is saved, and gets a second try in a new lease.
Task<> LongLivedSandbox::wake(std::stop_token stop) {
  const bool had_checkpoint = is_checkpointed();
  Task<> steps =
      memory_grants_ != nullptr ? memory_grants_->wake(lease_->id(), stop) : load_processes(shared_from_this());
  try {
    co_await std::move(steps);
  } catch (const Refused&) {
    if (!had_checkpoint || !is_saved()) throw;
  }
  if (had_checkpoint && is_saved()) co_await set_paused(Lifetime::Pause::none, std::move(stop));
}

// In these two, `self` is null if the lease is over.
Task<> LongLivedSandbox::save_processes(std::shared_ptr<LongLivedSandbox> self, bool only_if_idle) {
  if (!self) co_return;
  const std::shared_ptr<Lease> lease = self->lease_;
  const std::shared_ptr<void> turn = co_await self->await_turn_to_change();
  if (!lease || lease != self->lease_ || self->is_paused() || (only_if_idle && !self->is_idle())) co_return;
  const ProgramClock::Stop timeouts_stopped = self->stop_timeouts();
  try {
    co_await lease->sandbox().checkpoints()->checkpoint();
  } catch (const Refused& refused) {
    spdlog::warn("sandbox {} keeps its memory: {}", self->identity().id, refused.what());
  }
  if (lease == self->lease_) self->follow_checkpoint();
}

Task<> LongLivedSandbox::load_processes(std::shared_ptr<LongLivedSandbox> self) {
  if (!self) co_return;
  const std::shared_ptr<Lease> lease = self->lease_;
  const std::shared_ptr<void> turn = co_await self->await_turn_to_change();
  if (!lease || lease != self->lease_ || !self->is_checkpointed()) co_return;
  try {
    co_await lease->sandbox().checkpoints()->wake();
    if (lease == self->lease_) self->follow_checkpoint();
  } catch (const Refused& refused) {
    spdlog::warn("sandbox {}: {}", self->identity().id, refused.what());
    if (lease == self->lease_) self->note_loss();
  }
  try {
    if (lease == self->lease_ && self->is_paused()) co_await self->set_frozen(true);  // It was paused meanwhile.
  } catch (const Refused& refused) {
    spdlog::warn("sandbox {} is paused, and runs on: {}", self->identity().id, refused.what());
  }
}

void LongLivedSandbox::follow_checkpoint() {
  const Checkpoints* checkpoints = lease_->sandbox().checkpoints();
  const std::int64_t bytes = checkpoints == nullptr ? 0 : checkpoints->checkpoint_bytes();
  if (std::exchange(record_.checkpoint_bytes, bytes) != bytes) write_record();
  hold_timeouts_if_still();
}

}  // namespace sandfleet
