#include "scheduler/meter.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

namespace sandfleet {

Meter::Meter(Executor executor, Clock& clock, Ledger& ledger)
    : executor_(std::move(executor)),
      clock_(clock),
      next_id_(ledger.first_free_sandbox_id()),
      heartbeat_(clock.after(kHeartbeat, [this] { beat(); })),
      soon_(clock.make_alarm([this] {
        if (is_commit_due_) submit({});
      })),
      writer_(ledger) {}

SandboxId Meter::open(const Template& spec, std::string_view backend, double usd_per_second) {
  const SandboxId id = next_id_++;
  OpenInterval& interval = open_[id];
  interval.row = {.sandbox = id, .usd_per_second = usd_per_second};
  begin(interval, clock_.now());
  pending_.sandboxes.push_back({.id = id,
                                .template_name = spec.name,
                                .backend = std::string(backend),
                                .vcpus = spec.limits.cpu,
                                .memory_bytes = spec.limits.memory_bytes,
                                .created = interval.row.start});
  return id;
}

Meter::Charge Meter::enter(SandboxId id, SandboxState state, double usd_per_second, Attribution payer) {
  OpenInterval& interval = open_.at(id);
  const int sequence = interval.row.sequence + 1;
  const Instant now = clock_.now();
  const Charge charge = end(interval, now);
  interval.row = {
      .sandbox = id, .sequence = sequence, .state = state, .usd_per_second = usd_per_second, .payer = std::move(payer)};
  begin(interval, now);
  return charge;
}

Meter::Charge Meter::shift(SandboxId id, SandboxState state) {
  const IntervalRow& row = open_.at(id).row;
  return enter(id, state, row.usd_per_second, row.payer);
}

Meter::Charge Meter::charge_so_far(SandboxId id) const {
  const OpenInterval& interval = open_.at(id);
  const Duration time = clock_.now() - interval.began;
  return {time, to_seconds(time) * interval.row.usd_per_second};
}

void Meter::close(SandboxId id, std::string reason) {
  end(open_.at(id), clock_.now());
  open_.erase(id);
  pending_.ends.push_back({id, clock_.wall_time(), std::move(reason)});
}

void Meter::record(RunRow run) { pending_.runs.push_back(std::move(run)); }

void Meter::begin(OpenInterval& interval, Instant now) {
  interval.began = now;
  interval.row.start = clock_.wall_time();
  if (newly_open_.empty() || newly_open_.back() != interval.row.sandbox) newly_open_.push_back(interval.row.sandbox);
}

Meter::Charge Meter::end(OpenInterval& interval, Instant now) {
  const Duration time = now - interval.began;
  const Charge charge{time, to_seconds(time) * interval.row.usd_per_second};
  interval.row.duration = time;
  pending_.intervals.push_back(std::move(interval.row));
  return charge;
}

Task<tl::expected<void, std::string>> Meter::commit() {
  Condition committed;
  std::optional<std::string> failure;
  submit([&] {
    failure = failure_;
    committed.notify();
  });
  co_await committed.wait();
  if (failure) co_return tl::make_unexpected(*failure);
  co_return tl::expected<void, std::string>();
}

void Meter::commit_soon() {
  if (!std::exchange(is_commit_due_, true)) soon_->set(clock_.now() + std::chrono::milliseconds(10));
}

Task<tl::expected<void, std::string>> Meter::finish() {
  heartbeat_.reset();
  return commit();
}

void Meter::submit(std::function<void()> done) {
  // An interval is written while open only if it is still open now, which a short run's never is.
  for (const SandboxId id : newly_open_) {
    if (const auto found = open_.find(id); found != open_.end()) pending_.intervals.push_back(found->second.row);
  }
  newly_open_.clear();
  is_commit_due_ = false;
  pending_.heartbeat = clock_.wall_time();  // With every commit, so that no row is later than its session.

  writer_.submit(std::exchange(pending_, {}), [this, loop = asio::make_work_guard(executor_),
                                               done = std::move(done)](const std::optional<std::string>& failure) {
    asio::post(loop.get_executor(), [this, done, failure] {
      if (failure && !failure_) spdlog::error("cannot write the ledger, so runs are refused: {}", *failure);
      if (!failure && failure_) spdlog::info("the ledger can be written again");
      failure_ = failure;
      if (done) done();
    });
  });
}

void Meter::beat() {
  submit({});
  heartbeat_->set(clock_.now() + kHeartbeat);
}

}  // namespace sandfleet
