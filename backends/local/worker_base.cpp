#include "backends/local/worker_base.hpp"

#include <spdlog/spdlog.h>

#include "core/template_json.hpp"

namespace sandfleet {

// Shared with the coroutine that follows the base, which outlives the WorkerBase.
struct WorkerBase::State {
  static Task<> follow(std::shared_ptr<State> self, WorkerLink& link, Template spec) {
    co_await link.await_worker(self->dropped.get_token());
    if (!self->dropped.stop_requested()) {
      self->worker = link.connection();
      co_await self->start(link, spec);
      co_await self->await_end();
      if (self->is_ready && !self->dropped.stop_requested()) spdlog::warn("template {}: its base has ended", spec.name);
    }
    self->has_ended = true;
    self->changed.notify();
    self->events.gone();
  }

  Task<> start(WorkerLink& link, const Template& spec) {
    Task<Message> starting =
        worker->call(worker_request("start_base", {{"base", number}, {"template", template_to_json(spec)}}));
    try {
      const Message reply = co_await std::move(starting);
      is_ready = true;
      link.note_lack(reply.fields.value("lack", ""));
      events.ready(reply.fields.at("bytes"));
      changed.notify();
    } catch (const WorkerError& error) {
      failure = {error.what(), error.is_unavailable};
    }
  }

  Task<> await_end() {
    Task<Message> ending = worker->call(worker_request("await_base", {{"base", number}}));
    try {
      co_await std::move(ending);
    } catch (const WorkerError& error) {
      failure = {error.what()};
    }
  }

  std::int64_t number = 0;
  BaseEvents events;
  std::shared_ptr<WorkerConnection> worker;
  StartFailure failure{"the base has ended"};
  bool is_ready = false;
  bool has_ended = false;
  std::stop_source dropped;
  Condition changed;
};

WorkerBase::WorkerBase(const Executor& executor, WorkerLink& link, std::int64_t number, const Template& spec,
                       BaseEvents events)
    : state_(std::make_shared<State>(State{.number = number, .events = std::move(events)})) {
  spawn(executor, State::follow(state_, link, spec));
}

WorkerBase::~WorkerBase() {
  state_->dropped.request_stop();
  if (state_->worker && !state_->has_ended) state_->worker->send(worker_request("drop_base", {{"base", number()}}));
}

Task<OrStartFailure<void>> WorkerBase::await_ready(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { state_->changed.notify(); });
  while (!state_->is_ready && !state_->has_ended && !stop.stop_requested()) co_await state_->changed.wait();
  if (state_->is_ready && !state_->has_ended) co_return OrStartFailure<void>();
  co_return tl::make_unexpected(state_->failure);
}

Task<bool> WorkerBase::takes_requests() const {
  Task<Message> checking = state_->worker->call(worker_request("check_base", {{"base", number()}}));
  try {
    const Message reply = co_await std::move(checking);
    co_return reply.fields.value("takes_requests", false);
  } catch (const WorkerError&) {
    co_return false;
  }
}

bool WorkerBase::has_ended() const { return state_->has_ended || (state_->worker && !state_->worker->is_open()); }

std::int64_t WorkerBase::number() const { return state_->number; }

const std::shared_ptr<WorkerConnection>& WorkerBase::worker() const { return state_->worker; }

}  // namespace sandfleet
