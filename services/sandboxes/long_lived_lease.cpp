// The part of LongLivedSandbox that takes a lease and gives it up: at the sandbox's start and end, when its processes
// are lost or restored, and when one daemon leaves it to the next.
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <cassert>
#include <nlohmann/json.hpp>

#include "async/pacing.hpp"
#include "core/at_exit.hpp"
#include "os/log.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/context.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/own_network.hpp"
#include "services/sandboxes/process_notes.hpp"
#include "services/sandboxes/volume_paths.hpp"

namespace sandfleet {
namespace {

void log_about(const SandboxRecord& record, spdlog::level::level_enum level, const char* message, const char* reason) {
  log_event(level, message,
            {{"id", record.identity.id},
             {"end_reason", reason},
             {"tenant", record.options.payer.tenant},
             {"template", record.spec.name},
             {"backend", record.spec.backend},
             {"ledger_id", record.lease ? nlohmann::ordered_json(*record.lease) : nullptr}});
}

}  // namespace

Task<> LongLivedSandbox::begin_new(LongLivedLease lease, const SnapshotStart& from) {
  if (from.snapshot) restored_ = from.snapshot->checked(lease.lease.sandbox().restored(), from.memory);
  record_.options.size = within_bounds(options().size, limits_in(lease.lease));
  co_await give_size_to(lease.lease);
  Lifetime& lifetime = record_.lifetime;
  lifetime.last_moment = std::min(began_ + lifetime.last_moment, lease.lease.latest_end()) - began_;
  if (!lease.lease.site_state().traits().can_pause && !lifetime.ends_when_idle) lifetime.longest_idle = Duration::max();
  co_await keep(std::move(lease), /*restores_files=*/false);
  if (restored_.is_kept()) begin_adoption(/*reseeds=*/true);
  log("started from template " + spec().name);
  set_time_to_live(options().time_to_live);
}

Task<> LongLivedSandbox::keep(LongLivedLease lease, bool restores_files) {
  check_is_enforceable(options().network, lease.lease.spec());
  Sandbox& sandbox = lease.lease.sandbox();
  if (!options().volumes.empty() && !sandbox.has_root()) refuse_volumes_without_root(lease.lease.spec());
  apply_network(options().network, sandbox);  // Restored processes run from `keep` on.
  KeepRequest request{identity().id, with_.longest_gap, restores_files, options().volumes};
  Kept kept;
  try {
    kept = co_await sandbox.keep(std::move(request));
    if (ending_ || has_departed_) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
  } catch (const Refused&) {
    if (saved_files_ != nullptr && (ending_ || !restores_files)) saved_files_->discard(identity().id);
    throw;
  }
  record_.handle = std::move(kept.handle);
  record_.reported_memory_kills = 0;
  if (kept.ends_unseen) record_.longest_gap = with_.longest_gap;
  record_.checkpoint_bytes = 0;
  record_.spec = lease.lease.spec();
  record_.spec.is_for_build = false;  // From now on it has files of its own.
  record_.spec.limits = limits_in(lease.lease);
  record_.spec.writable_root = sandbox.has_root() ? WritableRoot::yes : WritableRoot::no;
  if (auto moved = sandbox.moved_folders()) {
    record_.spec.work_folder = std::move(moved->work);
    record_.payload_folder = std::move(moved->payload);
  }
  take_lease(std::move(lease), /*is_adopted=*/false);
}

LeaseHolder LongLivedSandbox::holder_of_lease() {
  // Null once the lease is over.
  const auto self = [weak = weak_from_this(), id = lease_->id()] {
    const std::shared_ptr<LongLivedSandbox> sandbox = weak.lock();
    return sandbox && sandbox->lease_ && sandbox->lease_->id() == id ? sandbox : nullptr;
  };
  return {.set_stalled = [self](bool is_stalled) { return set_stalled(self(), is_stalled); },
          .is_idle = [this] { return is_idle(); },  // Asked only until `drop_lease`, and too often for a lock.
          .checkpoint = [self](bool only_if_idle) { return save_processes(self(), only_if_idle); },
          .wake = [self] { return load_processes(self()); }};
}

void LongLivedSandbox::take_lease(LongLivedLease lease, bool is_adopted) {
  assert(!lease_);
  lease_ = std::make_shared<Lease>(std::move(lease.lease));
  slot_ = std::move(lease.slot);
  apply_network(options().network, lease_->sandbox());
  record_.lease = lease_->id();
  lease_->site_state().site().note_kept(lease_->id(), with_.longest_gap);
  program_clock_ = lease_->shared_program_clock();
  program_began_ = program_clock_->now() - record_.program_age;
  lease_->set_memory_limit(limits().memory_bytes);
  memory_grants_ = lease_->site_state().memory_grants();
  if (memory_grants_ == nullptr && options().size.memory_bytes)
    lease_->charge_for(lease_->billed_bytes(), /*is_from_start=*/true);
  if (memory_grants_ != nullptr) memory_grants_->add(lease_, options().payer.tenant, holder_of_lease(), is_adopted);
  lease_->sandbox().on_lost([this] {
    is_lost_ = true;
    set_alarm();
  });
}

void LongLivedSandbox::drop_lease() {
  if (memory_grants_ != nullptr) std::exchange(memory_grants_, nullptr)->remove(lease_->id());
  record_.program_age = program_age();
  lease_->sandbox().on_lost({});
  lease_.reset();
  slot_.reset();
  program_clock_.reset();
  timeouts_stopped_.reset();
  is_lost_ = is_stalled_ = is_adopting_ = false;
  adopted_.notify();
  watches_.clear();
  ports_.close_all();
}

void LongLivedSandbox::kill_lease(const char* end_reason) {
  record_.earlier_usd += lease_->cost_usd();
  lease_->set_end_reason(end_reason);
  lease_->sandbox().kill();
  drop_lease();
}

void LongLivedSandbox::end(EndReason reason) {
  if (ending_ || has_departed_) return;
  ending_ = Ending{reason, with_.clock.wall_time()};
  if (reason != EndReason::deleted)
    log_about(record_, reason == EndReason::lost ? spdlog::level::warn : spdlog::level::info, "sandbox ended",
              name_of(reason));
  if (saved_files_ != nullptr) saved_files_->discard(identity().id);
  if (lease_) kill_lease(name_of(reason));
  with_.records.erase(record_);
  mounted_volumes_.reset();
  std::exchange(on_end_, {})();
}

Task<> LongLivedSandbox::delete_for_client() {
  if (has_departed_) std::ignore = live_lease();
  end(EndReason::deleted);
  try {
    co_await commit();
  } catch (const Refused&) {
    co_return;  // Deleting is how a full disk is freed, and the record goes with a later write.
  }
}

// Lost processes, and saved files.

void LongLivedSandbox::check_can_be_saved() const {
  if (saved_files_ != nullptr) return;
  throw Refused(
      RefusalCode::unsupported,
      fmt::format("memory: a pause without it needs the backend local, and this sandbox is on {}", spec().backend));
}

// The plain pause comes first, because it fails, with nothing lost, if the files cannot be saved.
Task<bool> LongLivedSandbox::pause_without_memory() {
  check_can_be_saved();
  const bool has_changed = co_await set_paused(Lifetime::Pause::held);
  co_await end_processes_if_paused();
  co_return has_changed;
}

Task<> LongLivedSandbox::end_processes_if_paused() {
  std::shared_ptr<void> turn = co_await await_turn_to_change();
  if (ending_ || has_departed_) std::ignore = live_lease();
  if (is_paused() && (lease_ || is_checkpointed())) {
    record_.checkpoint_bytes = 0;
    if (lease_) kill_lease("saved");
    become_saved(with_.clock.wall_time());
  }
  turn.reset();
  co_await commit();
}

void LongLivedSandbox::note_loss() {
  if (lease_->is_out_of_budget()) return end(EndReason::budget);
  if (saved_files_ == nullptr) return end(EndReason::lost);
  const char* event =
      is_checkpointed() ? "sandbox lost its lease, and has its checkpoint" : "sandbox lost its processes";
  log_about(record_, spdlog::level::warn, event, name_of(EndReason::lost));
  kill_lease(name_of(EndReason::lost));
  become_saved(with_.clock.wall_time());
  spawn(with_.executor, end_unless_files_exist(shared_from_this()));
}

void LongLivedSandbox::begin_without_processes(WallTime lost, double lease_usd) {
  record_.earlier_usd += lease_usd;
  if (saved_files_ == nullptr) return end(EndReason::lost);
  become_saved(lost);
  spawn(with_.executor, end_unless_files_exist(shared_from_this()));
}

// The last daemon may have ended before it learned that the files are gone, or could erase the record.
void LongLivedSandbox::begin_saved(bool are_files_listed) {
  set_alarm();
  if (!are_files_listed && saved_files_ != nullptr) spawn(with_.executor, end_unless_files_exist(shared_from_this()));
}

// A sandbox whose time was up before its processes were lost ends instead, and does not get the time of a pause.
void LongLivedSandbox::become_saved(WallTime lost) {
  const Duration lost_at = std::min(age(), lost - age_zero());
  record_.lifetime.excuse_late_pause(lost_at);
  if (const auto [step, at] = record_.lifetime.next(); at <= lost_at) {
    if (step == Lifetime::Step::end_as_expired) return end(EndReason::expired);
    if (step == Lifetime::Step::end_at_max_life) return end(EndReason::max_life);
  }
  record_.lease.reset();
  record_.handle.clear();
  if (!is_checkpointed()) record_.processes_lost = std::chrono::floor<std::chrono::milliseconds>(lost);
  // Nothing is lost of a checkpointed sandbox, so its client need not know.
  const bool is_held = !is_checkpointed() || record_.lifetime.pause == Lifetime::Pause::held;
  record_.lifetime.begin_pause(lost_at, is_held ? Lifetime::Pause::held : Lifetime::Pause::idle);
  log(is_checkpointed() ? "saved with its processes" : "saved without its processes");
  was_rolled_back_ = false;
  commands_.clear();
  contexts_.replace(contexts_.records());
  write_record();
  set_alarm();
}

Task<> LongLivedSandbox::end_unless_files_exist(std::shared_ptr<LongLivedSandbox> self) {
  const std::shared_ptr<void> turn = co_await self->await_turn_to_change();
  if (!self->is_saved()) co_return;
  const bool do_exist = co_await self->saved_files_->exist(self->identity().id);
  if (!do_exist) self->end(EndReason::lost);
}

Task<LongLivedLease> LongLivedSandbox::acquire_again(std::shared_ptr<const SnapshotSource> from, std::stop_token stop) {
  LeaseRequest request{.template_name = spec().name,
                       .payer = options().payer,
                       .backend = spec().backend,
                       .snapshot = std::move(from),
                       .is_replacement = has_processes()};
  OrRefusal<LongLivedLease> lease =
      co_await with_.scheduler.acquire_long_lived(std::move(request), /*must_pause=*/true, std::move(stop));
  if (!lease) throw Refused(lease.error());
  const auto committed = co_await with_.ledger.commit();  // The next daemon adopts only a lease that the ledger has.
  if (!committed) throw Refused(ledger_refusal(committed.error()));
  co_return std::move(*lease);
}

Task<> LongLivedSandbox::restore(std::stop_token stop) {
  const bool had_checkpoint = is_checkpointed();
  std::shared_ptr<const SnapshotSource> own_files;  // Otherwise a warm sandbox of the template is given the files.
  if (had_checkpoint || spec().is_built_by_tenant)
    own_files = std::make_shared<const SnapshotSource>(SnapshotSource{identity().id, spec(), record_.checkpoint_bytes});
  const AtExit forget_pool([this] { with_.scheduler.forget_snapshot(identity().id); });
  LongLivedLease lease = co_await acquire_again(own_files, std::move(stop));
  co_await give_size_to(lease.lease);
  const KeptMemory memory = lease.lease.sandbox().restored();
  co_await keep(std::move(lease), /*restores_files=*/true);
  if (memory.is_kept()) begin_adoption(/*reseeds=*/false);
  if (memory.is_kept() || !had_checkpoint) co_return;
  spdlog::warn("sandbox {} has lost its processes: {}", identity().id, memory.why_not);
  record_.processes_lost = std::chrono::floor<std::chrono::milliseconds>(with_.clock.wall_time());
}

// From one daemon to the next.

void LongLivedSandbox::begin_adopted(LongLivedLease lease) {
  if (!is_paused() && !is_checkpointed()) record_.program_age += std::max(Duration(0), age() - record_.age);
  record_.lifetime.excuse_late_pause(age());
  take_lease(std::move(lease), /*is_adopted=*/true);
  follow_checkpoint();
  begin_adoption(/*reseeds=*/false);
  set_alarm();
}

void LongLivedSandbox::begin_adoption(bool reseeds) {
  is_adopting_ = true;
  spawn(with_.executor, adopt_processes(shared_from_this(), lease_, reseeds));
}

Task<> LongLivedSandbox::await_adoption(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { adopted_.notify(); });
  while (is_adopting_ && !stop.stop_requested()) co_await adopted_.wait();
}

Task<> LongLivedSandbox::adopt_processes(std::shared_ptr<LongLivedSandbox> self, std::shared_ptr<Lease> lease,
                                         bool reseeds) {
  const bool is_found = co_await lease->sandbox().await_found();  // A paused container may not answer for days.
  if (self->lease_ != lease) co_return;
  if (is_found) lease->record_adopted();
  std::vector<AdoptedProcess> processes = co_await lease->sandbox().adopt_processes();
  Pacer pacer;
  for (AdoptedProcess& adopted : processes) {
    if (pacer.is_due_after(adopted.note.size())) co_await next_turn();
    if (self->lease_ != lease) co_return;
    auto note = decode_note(adopted.note);
    if (auto* command = std::get_if<CommandNote>(&note)) {
      self->commands_.adopt(std::move(*command), std::move(adopted));
    } else if (const auto* kernel = std::get_if<KernelNote>(&note)) {
      self->contexts_.adopt(*kernel, std::move(adopted.process), reseeds);
    }
  }
  if (self->lease_ == lease) co_await self->commands_.await_adopted_exits();
  if (self->lease_ != lease) co_return;
  if (!is_found && !self->is_lost_) lease->record_adopted();
  self->is_adopting_ = false;
  self->adopted_.notify();
}

void LongLivedSandbox::depart(Departure how) {
  if (is_lost_ && lease_) note_loss();
  if (ending_ || has_departed_) return;
  if (how == Departure::end) return end(EndReason::shutdown);
  if (lease_ && how == Departure::stop && saved_files_ != nullptr) {
    kill_lease("saved");
    become_saved(with_.clock.wall_time());
  } else if (lease_ && how == Departure::stop) {
    return spawn(with_.executor, pause_and_let_go(shared_from_this()));
  }
  let_go();
}

void LongLivedSandbox::let_go() {
  if (ending_ || has_departed_) return;
  if (lease_) {
    write_record();
    lease_->let_go();
    drop_lease();
  }
  has_departed_ = true;
  changed_.notify();
}

Task<> LongLivedSandbox::pause_and_let_go(std::shared_ptr<LongLivedSandbox> self) {
  try {
    co_await self->set_paused(Lifetime::Pause::held);
    self->let_go();
  } catch (const Refused&) {
    self->end(EndReason::shutdown);
  }
}

}  // namespace sandfleet
