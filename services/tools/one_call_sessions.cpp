#include "services/tools/one_call_sessions.hpp"

#include "scheduler/scheduler.hpp"
#include "services/tools/session_keys.hpp"

namespace sandfleet {
namespace {

// For each tenant. At least half of its quotas is left for the snapshots that it asks for.
constexpr int kMostSetAside = 512;
constexpr std::int64_t kMostSetAsideBytes = 2 * kGiB;
constexpr int kMostSetAsidePerCall = 2;  // More than a call adds, so that an excess shrinks and no call waits long.
constexpr Duration kLifeWithoutSnapshot = std::chrono::minutes(2);

// A new snapshot's `disk_bytes` has yet to be measured.
std::int64_t bytes_of(const Snapshot& snapshot) {
  return std::max(snapshot.record.disk_bytes, snapshot.record.memory_bytes);
}

}  // namespace

void OneCallSessions::adopt() {
  for (const std::shared_ptr<const Snapshot>& snapshot : snapshots_.assigned_to_sessions()) {
    const SnapshotRecord& record = snapshot->record;
    by_tenant_[record.payer.tenant].push_back(
        std::make_shared<Session>(Session{record.session, record.client, State::set_aside, record.id}));
  }
}

std::shared_ptr<OneCallSessions::Session> OneCallSessions::find(const std::string& tenant,
                                                                const std::string& id) const {
  const auto sessions = by_tenant_.find(tenant);
  if (sessions == by_tenant_.end()) return nullptr;
  const auto found = std::ranges::find(sessions->second, id, &Session::id);
  return found == sessions->second.end() ? nullptr : *found;
}

std::shared_ptr<const Snapshot> OneCallSessions::find_snapshot(const Caller& caller, const std::string& id) const {
  try {
    return id.empty() ? nullptr : snapshots_.find(id, caller);
  } catch (const Refused&) {
    return nullptr;  // It has expired, or its tenant has deleted it.
  }
}

Task<> OneCallSessions::remove_snapshot(Caller caller, std::string id) {
  if (find_snapshot(caller, id)) co_await snapshots_.remove(std::move(id), std::move(caller));
}

std::shared_ptr<void> OneCallSessions::begin_call(const ToolCall& call) {
  const std::string& tenant = call.caller.tenant;
  if (const std::shared_ptr<Session> known = find(tenant, call.session)) {
    known->own_snapshot.clear();
    if (known->state == State::set_aside) {  // It stays listed until it has its sandbox back.
      ++known->returning_calls;
      return {this, [known](void* /*same*/) { --known->returning_calls; }};
    }
    known->state = State::continued;
    by_tenant_[tenant].remove(known);
    return nullptr;
  }
  const std::string key = key_of_session(call.session);
  if (sandboxes_.find_by_key(tenant, key) || sandboxes_.ending_by_key(tenant, key)) return nullptr;
  const auto session = by_tenant_[tenant].emplace_back(std::make_shared<Session>(Session{call.session, call.client}));
  return {this, [this, tenant, key, session](void* /*same*/) {
            if (session->state == State::in_call) session->state = State::running;
            if (!sandboxes_.find_by_key(tenant, key)) by_tenant_[tenant].remove(session);
          }};
}

void OneCallSessions::note_snapshot(const ToolCall& call, const std::string& id) {
  if (const std::shared_ptr<Session> session = find(call.caller.tenant, call.session)) session->own_snapshot = id;
}

std::shared_ptr<const Snapshot> OneCallSessions::find_set_aside(const Caller& caller,
                                                                const std::string& session) const {
  const std::shared_ptr<Session> known = find(caller.tenant, session);
  // A crash may have left both the sandbox and its snapshot.
  if (!known || sandboxes_.find_by_key(caller.tenant, key_of_session(session))) return nullptr;
  return find_snapshot(caller, known->saved_as);
}

Task<> OneCallSessions::discard_set_aside(Caller caller, std::string session) {
  const std::shared_ptr<Session> known = find(caller.tenant, session);
  if (!known || known->state != State::set_aside) co_return;
  by_tenant_[caller.tenant].remove(known);
  co_await remove_snapshot(caller, known->saved_as);
}

Task<> OneCallSessions::make_room(const ToolCall& call, const std::string& template_name) {
  for (int count = 0; count < kMostSetAsidePerCall; ++count) {
    std::shared_ptr<Session> oldest = next_to_set_aside(call, template_name);
    if (!oldest) break;
    co_await set_aside(call.caller, std::move(oldest));
  }
  while (const std::shared_ptr<Session> dropped = next_to_drop(call.caller)) {
    by_tenant_[call.caller.tenant].remove(dropped);
    co_await remove_snapshot(call.caller, dropped->saved_as);
    co_await remove_snapshot(call.caller, dropped->own_snapshot);
  }
}

// Null if the call's client may have one more sandbox as things are.
std::shared_ptr<OneCallSessions::Session> OneCallSessions::next_to_set_aside(const ToolCall& call,
                                                                             const std::string& template_name) {
  const std::string& tenant = call.caller.tenant;
  std::shared_ptr<Session> oldest;
  std::int64_t held = 0;
  for (const std::shared_ptr<Session>& session : by_tenant_[tenant]) {
    if (session->id == call.session || session->client != call.client) continue;
    const bool is_running =
        session->state == State::running && sandboxes_.find_by_key(tenant, key_of_session(session->id));
    if (!is_running && session->state != State::in_call) continue;
    held += 1 + std::ssize(sandboxes_.find_by_key_prefix(tenant, fork_prefix_of(session->id)));
    if (is_running && !oldest) oldest = session;
  }
  const std::optional<int> concurrency = scheduler_.tenants().limits_of(tenant).concurrency;
  const bool has_too_many = held >= most_running_ || (concurrency && held >= *concurrency / 2);
  return oldest && (has_too_many || scheduler_.is_short_of_long_lived_room(template_name)) ? oldest : nullptr;
}

// A session whose sandbox has ended by itself, or else one of too many that are set aside. That is the oldest of the
// client that has the most, so a client that leaks sessions pushes out only its own.
std::shared_ptr<OneCallSessions::Session> OneCallSessions::next_to_drop(const Caller& caller) {
  std::map<std::string, Sessions> by_client;
  int count = 0;
  for (const std::shared_ptr<Session>& session : by_tenant_[caller.tenant]) {
    if (session->state == State::in_call || session->state == State::being_saved || session->returning_calls > 0)
      continue;
    if (const std::shared_ptr<const Snapshot> snapshot = find_snapshot(caller, session->saved_as)) {
      if (bytes_of(*snapshot) > most_bytes(caller.tenant)) return session;  // It would push out all, and then itself.
      by_client[session->client].push_back(session);
      count += session->own_snapshot.empty() ? 1 : 2;
    } else if (!sandboxes_.find_by_key(caller.tenant, key_of_session(session->id))) {
      return session;
    }
  }
  const int most = std::min(kMostSetAside, scheduler_.tenants().limits_of(caller.tenant).snapshots / 2);
  if (count == 0 || (count <= most && bytes_set_aside(caller) <= most_bytes(caller.tenant))) return nullptr;
  return std::ranges::max_element(by_client, {}, [](const auto& each) { return each.second.size(); })->second.front();
}

std::int64_t OneCallSessions::most_bytes(const std::string& tenant) const {
  return std::min(kMostSetAsideBytes, scheduler_.tenants().limits_of(tenant).snapshot_bytes / 2);
}

std::int64_t OneCallSessions::bytes_set_aside(const Caller& caller) {
  std::int64_t bytes = 0;
  for (const std::shared_ptr<Session>& session : by_tenant_[caller.tenant]) {
    if (const std::shared_ptr<const Snapshot> snapshot = find_snapshot(caller, session->saved_as))
      bytes += bytes_of(*snapshot);
  }
  return bytes;
}

Task<> OneCallSessions::set_aside(Caller caller, std::shared_ptr<Session> session) {
  const std::shared_ptr<LongLivedSandbox> sandbox = sandboxes_.find_by_key(caller.tenant, key_of_session(session->id));
  const Duration life = std::max<Duration>(sandbox->expires() - clock_.wall_time(), std::chrono::seconds(1));
  // Processes take far more room than most files, and must not push out the files of other sessions.
  const bool has_room = bytes_set_aside(caller) < most_bytes(caller.tenant) / 2;
  const MemoryWish memory = has_room ? MemoryWish::if_possible : MemoryWish::no;
  session->state = State::being_saved;
  std::string saved_as;
  try {
    const auto snapshot = co_await snapshots_.take(sandbox, memory, life);
    co_await snapshots_.assign_to_session(snapshot->record.id, session->id, session->client);
    saved_as = snapshot->record.id;
  } catch (const Refused&) {
    saved_as.clear();  // Its backend has no snapshots, or there is no room for one.
  }
  if (session->state == State::continued || sandbox->ending()) {
    session->state = State::continued;
    by_tenant_[caller.tenant].remove(session);
    co_await remove_snapshot(caller, saved_as);
    co_return;
  }
  session->saved_as = saved_as;
  session->state = saved_as.empty() ? State::ending_soon : State::set_aside;
  // Forks from a first call hold no work: they are copies of an empty sandbox, and no call has named them.
  for (const auto& fork : sandboxes_.find_by_key_prefix(caller.tenant, fork_prefix_of(session->id)))
    fork->end(EndReason::set_aside);
  if (saved_as.empty()) {
    sandbox->set_time_to_live(std::min(life, kLifeWithoutSnapshot));
  } else {
    sandbox->end(EndReason::set_aside);
  }
}

}  // namespace sandfleet
