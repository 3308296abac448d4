#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>

#include "async/condition.hpp"
#include "core/sandbox.hpp"
#include "core/snapshot.hpp"
#include "worker/protocol/message_socket.hpp"

namespace sandfleet {

// A request that the worker refused, or that it did not live to answer.
class WorkerError : public std::runtime_error {
 public:
  explicit WorkerError(const nlohmann::json& reply)
      : std::runtime_error(reply.value("error", "")),
        is_unavailable(reply.value("is_unavailable", false)),
        is_disk_full(reply.value("is_disk_full", false)),
        is_checkpoint_failure(reply.value("is_checkpoint_failure", false)) {}

  bool is_unavailable;
  bool is_disk_full;
  bool is_checkpoint_failure;
};

// What a worker can do beyond the oldest protocol.
struct WorkerFeatures {
  bool has_snapshots = false;  // And the brake on watched sandboxes.
  bool has_criu = false;
  bool makes_sockets = false;
  bool knows_volumes = false;
  bool gives_authority = false;
};

// The `memory_bytes` and `why_no_memory` of a reply.
[[nodiscard]] KeptMemory kept_memory_in(const Message& reply);

// A request of worker/protocol/protocol.hpp.
[[nodiscard]] Message worker_request(const char* op, nlohmann::json fields = nlohmann::json::object(),
                                     UniqueFd descriptor = {});

// The daemon's connection to one worker process. Bases and sandboxes belong to that process, so they share the
// connection with the WorkerLink, and keep it after the link has gone on to another worker.
class WorkerConnection {
 public:
  WorkerConnection(const Executor& executor, UniqueFd socket)
      : socket_(std::make_shared<MessageSocket>(executor, std::move(socket))) {}

  // Hands out the replies. Completes when the connection has ended, which fails every call.
  [[nodiscard]] static Task<> serve(std::shared_ptr<WorkerConnection> self);
  [[nodiscard]] bool is_open() const { return is_open_; }
  [[nodiscard]] Task<> await_end();
  void close() { socket_->close(); }

  // Sends the request at once. The task gives the reply, or throws WorkerError. It may be dropped without being
  // awaited.
  [[nodiscard]] Task<Message> call(Message request);
  // As `call`, but a failure is thrown as Refused, with `what` before its cause.
  [[nodiscard]] Task<Message> call_or_refuse(Message request, const char* what);
  void send(Message request) { socket_->send(std::move(request)); }

  [[nodiscard]] const WorkerFeatures& features() const { return features_; }
  void set_features(WorkerFeatures features) { features_ = features; }

  // Calls `lost` if the connection ends. An empty function takes that back.
  void on_end(SandboxId id, std::function<void()> lost);

  // Keeps `unsaved_bytes` up to date until the connection ends.
  void follow_unsaved_files();
  // The memory of files that the worker holds until the host's disk has room for them.
  [[nodiscard]] std::int64_t unsaved_bytes() const { return unsaved_bytes_; }

 private:
  struct PendingCall {
    std::optional<Message> reply;
    Condition answered;
  };

  static Task<Message> await_reply(std::shared_ptr<PendingCall> call);
  void note_unsaved_bytes(std::int64_t bytes);

  std::shared_ptr<MessageSocket> socket_;
  WorkerFeatures features_;
  std::int64_t last_call_ = 0;
  std::map<std::int64_t, std::shared_ptr<PendingCall>> pending_;
  std::map<SandboxId, std::function<void()>> on_end_;
  std::int64_t unsaved_bytes_ = 0;
  bool is_open_ = true;
  Condition ended_;
};

}  // namespace sandfleet
