#pragma once

#include <list>
#include <map>

#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

// Bounds what is held by sessions that have made one call and no other. Some clients open a session for every call and
// close none, and such a session looks just like one whose agent is thinking about its second call. So a client may
// keep a few of their sandboxes running, and its older ones are *set aside*: replaced by a snapshot, from which a
// second call gets the sandbox back. A session that makes a second call is forgotten here, and is never set aside.
//
// The ToolService owns this. The next daemon learns only of the sessions that are set aside, from their snapshots.
class OneCallSessions {
 public:
  OneCallSessions(Clock& clock, Scheduler& scheduler, SandboxService& sandboxes, SnapshotStore& snapshots)
      : clock_(clock), scheduler_(scheduler), sandboxes_(sandboxes), snapshots_(snapshots) {}

  void adopt();  // After the SnapshotStore's.
  void set_most_running(int most) { most_running_ = most; }

  // The first step of each call that names a session. The call counts as under way until the result is dropped.
  [[nodiscard]] std::shared_ptr<void> begin_call(const ToolCall& call);

  // For a call that is about to make a sandbox: sets aside the client's oldest ones, if it has too many.
  [[nodiscard]] Task<> make_room(const ToolCall& call, const std::string& template_name);

  // Null unless the session's sandbox is set aside.
  [[nodiscard]] std::shared_ptr<const Snapshot> find_set_aside(const Caller& caller, const std::string& session) const;

  // For a session that has its sandbox back, or wants it no more.
  [[nodiscard]] Task<> discard_set_aside(Caller caller, std::string session);

  // A snapshot from a session's first call is of an empty sandbox, so it goes if the session never calls again.
  void note_snapshot(const ToolCall& call, const std::string& id);

 private:
  enum class State : std::uint8_t {
    in_call,
    running,
    being_saved,
    set_aside,
    ending_soon,  // No snapshot could be taken, so its sandbox's life was cut short.
    continued,    // It has made a second call, and is no longer listed.
  };
  struct Session {
    std::string id;
    std::string client;  // As in ToolCall.
    State state = State::in_call;
    std::string saved_as;      // The id of the snapshot that stands for its sandbox.
    std::string own_snapshot;  // The id of the snapshot that its call took.
    int returning_calls = 0;   // Under way since it was set aside. They need its snapshot.
  };
  using Sessions = std::list<std::shared_ptr<Session>>;  // The oldest first.

  [[nodiscard]] std::shared_ptr<Session> find(const std::string& tenant, const std::string& id) const;
  [[nodiscard]] std::shared_ptr<const Snapshot> find_snapshot(const Caller& caller, const std::string& id) const;
  [[nodiscard]] std::shared_ptr<Session> next_to_set_aside(const ToolCall& call, const std::string& template_name);
  [[nodiscard]] std::shared_ptr<Session> next_to_drop(const Caller& caller);
  [[nodiscard]] std::int64_t most_bytes(const std::string& tenant) const;
  [[nodiscard]] std::int64_t bytes_set_aside(const Caller& caller);
  Task<> set_aside(Caller caller, std::shared_ptr<Session> session);
  Task<> remove_snapshot(Caller caller, std::string id);

  Clock& clock_;
  Scheduler& scheduler_;
  SandboxService& sandboxes_;
  SnapshotStore& snapshots_;
  int most_running_ = 0;
  std::map<std::string, Sessions> by_tenant_;
};

}  // namespace sandfleet
