#include "backends/local/worker_connection.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/outcome.hpp"

namespace sandfleet {
namespace {

// No coroutine waits for this call, as it is always pending, and such a coroutine would keep the connection alive.
constexpr std::int64_t kUnsavedCall = -1;

Message worker_gone() { return {{{"error", "the worker has ended"}}}; }

}  // namespace

Message worker_request(const char* op, nlohmann::json fields, UniqueFd descriptor) {
  fields["op"] = op;
  return {std::move(fields), std::move(descriptor)};
}

KeptMemory kept_memory_in(const Message& reply) {
  return {reply.fields.value("memory_bytes", std::int64_t{0}), reply.fields.value("why_no_memory", "")};
}

Task<> WorkerConnection::serve(std::shared_ptr<WorkerConnection> self) {
  while (std::optional<Message> reply = co_await self->socket_->receive()) {
    const std::int64_t number = reply->fields.value("call", std::int64_t{0});
    if (number == kUnsavedCall && reply->fields.contains("bytes")) self->note_unsaved_bytes(reply->fields["bytes"]);
    const auto call = self->pending_.extract(number);
    if (!call) continue;
    call.mapped()->reply = std::move(reply);
    call.mapped()->answered.notify();
  }
  self->is_open_ = false;
  self->unsaved_bytes_ = 0;
  self->close();
  for (const auto& [number, call] : std::exchange(self->pending_, {})) {
    call->reply = worker_gone();
    call->answered.notify();
  }
  for (const auto& [id, lost] : std::exchange(self->on_end_, {})) lost();
  self->ended_.notify();
}

void WorkerConnection::follow_unsaved_files() {
  send(worker_request("await_unsaved", {{"call", kUnsavedCall}, {"bytes", unsaved_bytes_}}));
}

void WorkerConnection::note_unsaved_bytes(std::int64_t bytes) {
  if (bytes > std::exchange(unsaved_bytes_, bytes))
    spdlog::error("the host's disk is too full for some sandboxes' files, so the worker keeps them in memory");
  follow_unsaved_files();
}

Task<> WorkerConnection::await_end() {
  while (is_open_) co_await ended_.wait();
}

Task<Message> WorkerConnection::call(Message request) {
  auto call = std::make_shared<PendingCall>();
  if (is_open_) {
    request.fields["call"] = ++last_call_;
    pending_[last_call_] = call;
    send(std::move(request));
  } else {
    call->reply = worker_gone();
  }
  return await_reply(std::move(call));
}

Task<Message> WorkerConnection::call_or_refuse(Message request, const char* what) {
  Task<Message> reply = call(std::move(request));
  try {
    co_return co_await std::move(reply);
  } catch (const WorkerError& error) {
    RefusalCode code = is_open_ ? RefusalCode::start_failed : RefusalCode::sandbox_lost;
    if (error.is_disk_full) code = RefusalCode::disk_full;
    if (error.is_checkpoint_failure) code = RefusalCode::unsupported;
    throw Refused(code, fmt::format("{}: {}", what, error.what()));
  }
}

Task<Message> WorkerConnection::await_reply(std::shared_ptr<PendingCall> call) {
  while (!call->reply) co_await call->answered.wait();
  if (call->reply->fields.contains("error")) throw WorkerError(call->reply->fields);
  co_return std::move(*call->reply);
}

void WorkerConnection::on_end(SandboxId id, std::function<void()> lost) {
  if (lost) {
    on_end_[id] = std::move(lost);
  } else {
    on_end_.erase(id);
  }
}

}  // namespace sandfleet
