#include "worker/session.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <string_view>

#include "core/json_fields.hpp"
#include "core/template_json.hpp"
#include "worker/image_jobs.hpp"
#include "worker/protocol/protocol.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

Message reply_with(const char* name, Json value, UniqueFd descriptor = {}) {
  Message reply{.descriptor = std::move(descriptor)};
  reply.fields[name] = std::move(value);
  return reply;
}

void add_memory(Message& reply, const KeptMemory& memory) {
  reply.fields["memory_bytes"] = memory.bytes;
  reply.fields["why_no_memory"] = memory.why_not;
}

// A base that the daemon has started, until the daemon has both dropped it and heard of its end.
struct SessionBase {
  std::shared_ptr<Base> base;  // Null once dropped.
  std::int64_t number = 0;
  std::int64_t bytes = 0;
  bool is_over = false;  // The base has ended, or lives on only for kept sandboxes.
  std::stop_source dropped;
  Condition changed;
};

// One daemon's connection. Each request is a coroutine, and those under way share ownership with `serve`.
class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Holdings& holdings, std::shared_ptr<MessageSocket> socket, SessionRules rules)
      : holdings_(holdings), socket_(std::move(socket)), rules_(std::move(rules)) {}

  Task<> serve() {
    holdings_.watches.note_daemon_came();
    while (std::optional<Message> request = co_await socket_->receive())
      spawn(holdings_.executor, answer(shared_from_this(), std::move(*request)));
    // A request to discard files, which the daemon sent as it ended, must begin before those files are saved.
    co_await asio::post(holdings_.executor, asio::use_awaitable);
    holdings_.watches.note_daemon_left();
    socket_->close();
    has_ended_ = true;
    holdings_.unsaved.changed.notify();
    for (const auto& [handle, base] : bases_) drop(*base);
    std::function<bool(const HostedSandbox&)> is_not_kept = [](const HostedSandbox& sandbox) {
      return sandbox.name().empty() || sandbox.is_being_removed();
    };
    co_await holdings_.remove_all(std::move(is_not_kept));
    co_await holdings_.volumes.end_file_servers(std::string());
    co_await holdings_.await_jobs();
  }

 private:
  using Handler = Task<Message> (Session::*)(Message&);

  static Handler handler_of(const std::string& op) {
    static const std::map<std::string_view, Handler> handlers{{"hello", &Session::hello},
                                                              {"prepare", &Session::prepare},
                                                              {"stop", &Session::stop},
                                                              {"start_image_job", &Session::image_job},
                                                              {"start_base", &Session::start_base},
                                                              {"await_base", &Session::await_base},
                                                              {"check_base", &Session::check_base},
                                                              {"drop_base", &Session::drop_base},
                                                              {"start", &Session::start},
                                                              {"kill", &Session::kill},
                                                              {"await_end", &Session::await_end},
                                                              {"remove", &Session::remove},
                                                              {"freeze", &Session::freeze},
                                                              {"memory_kills", &Session::memory_kills},
                                                              {"cpu_demand", &Session::cpu_demand},
                                                              {"held_bytes", &Session::held_bytes},
                                                              {"watch_memory", &Session::watch_memory},
                                                              {"await_growth", &Session::await_growth},
                                                              {"unwatch_memory", &Session::unwatch_memory},
                                                              {"make_socket", &Session::make_socket},
                                                              {"resize", &Session::resize},
                                                              {"usage", &Session::usage},
                                                              {"keep", &Session::keep},
                                                              {"adopt", &Session::adopt},
                                                              {"save_files", &Session::save_files},
                                                              {"checkpoint", &Session::checkpoint},
                                                              {"wake", &Session::wake},
                                                              {"snapshot", &Session::snapshot},
                                                              {"measure_files", &Session::measure_files},
                                                              {"has_files", &Session::has_files},
                                                              {"discard_files", &Session::discard_files},
                                                              {"await_unsaved", &Session::await_unsaved},
                                                              {"forget_ends", &Session::forget_ends},
                                                              {"create_volume", &Session::create_volume},
                                                              {"serve_volume", &Session::serve_volume},
                                                              {"measure_volume", &Session::measure_volume},
                                                              {"hold_listener", &Session::hold_listener},
                                                              {"get_listener", &Session::get_listener},
                                                              {"hold_connection", &Session::hold_connection},
                                                              {"take_connection", &Session::take_connection}};
    const auto found = handlers.find(op);
    if (found == handlers.end()) throw std::runtime_error(fmt::format("the worker does not know \"{:.100}\"", op));
    return found->second;
  }

  static Task<> answer(std::shared_ptr<Session> self, Message request) {
    Message reply;
    try {
      Task<Message> handling = std::invoke(handler_of(request.fields.at("op")), *self, request);
      reply = co_await std::move(handling);
    } catch (const std::exception& error) {
      reply = reply_with("error", error.what());
      reply.fields["is_disk_full"] = dynamic_cast<const DiskShortage*>(&error) != nullptr;
      reply.fields["is_checkpoint_failure"] = dynamic_cast<const CheckpointFailure*>(&error) != nullptr;
    }
    if (!request.fields.contains("call")) co_return;
    reply.fields["call"] = request.fields["call"];
    self->socket_->send(std::move(reply));
  }

  [[nodiscard]] static SandboxId id_in(const Message& request) { return request.fields.at("id"); }

  [[nodiscard]] std::shared_ptr<HostedSandbox> sandbox_in(const Message& request) const {
    const auto found = holdings_.sandboxes().find(id_in(request));
    if (found == holdings_.sandboxes().end()) throw std::runtime_error("the sandbox has ended");
    return found->second.sandbox;
  }

  // The worker itself.

  Task<Message> hello(Message& request) {
    daemon_protocol_ = request.fields.at("protocol");
    Message reply = reply_with("protocol", protocol::kVersion);
    reply.fields["version"] = protocol::release();
    reply.fields["build"] = protocol::build_id();
    Json& running = reply.fields["running"] = Json::array();
    for (const auto& [id, entry] : holdings_.sandboxes()) {
      if (entry.sandbox->is_being_removed()) continue;
      running.push_back({{"id", id},
                         {"name", entry.sandbox->name()},
                         {"base", entry.base_number},
                         {"base_bytes", entry.base_bytes},
                         {"checkpoint_bytes", entry.sandbox->checkpoint_bytes()},
                         {"unshared_bytes", entry.sandbox->unshared_bytes()},
                         {"has_volumes", entry.sandbox->has_volumes()}});
    }
    reply.fields["saved"] = holdings_.names_with_files();
    Json& ends = reply.fields["ends"] = Json::array();
    for (const auto& [id, at] : holdings_.journal.ends()) ends.push_back({id, at.time_since_epoch().count()});
    co_return reply;
  }

  // A daemon with fewer rights than the worker may not choose whose files its sandboxes can reach.
  [[nodiscard]] HostUser sandbox_user(const WorkerSettings& settings) const {
    if (::geteuid() != 0) return {::geteuid(), ::getegid()};
    if (rules_.daemon.uid != 0 && settings.sandbox_uid != rules_.sandbox_uid)
      throw std::runtime_error(
          "backends.local.sandbox_uid differs from that in the worker's config: restart the worker");
    if (rules_.daemon.uid != 0 && !settings.sandbox_uid) return {rules_.daemon.uid, rules_.daemon.gid};
    const uid_t uid = settings.sandbox_uid.value_or(kUsualSandboxUid);
    return {uid, uid};
  }

  [[nodiscard]] std::optional<DaemonIds> lesser_daemon() const {
    if (::geteuid() != 0 || rules_.daemon.uid == 0) return std::nullopt;
    return DaemonIds{{rules_.daemon.uid, rules_.daemon.gid}, rules_.daemon_groups};
  }

  Task<Message> prepare(Message& request) {
    if (daemon_protocol_ < protocol::kVersion)
      throw std::runtime_error(fmt::format("the worker, sandfleet {}, is newer than the daemon", protocol::release()));
    WorkerSettings settings;
    visit_worker_settings(FieldReader(request.fields.at("settings")), settings);
    holdings_.longest_gap = settings.longest_gap;
    const HostUser user = sandbox_user(settings);
    std::optional<Machine>& machine = holdings_.machine;
    if (!machine) machine.emplace(holdings_.executor, holdings_.clock, settings, user, holdings_.saved.disks());
    machine->user = user;
    machine->daemon = lesser_daemon();
    try {
      machine->cgroups.set_limits(settings.memory_bytes, settings.processes, user.uid);
    } catch (const std::system_error& error) {
      spdlog::warn("the sandboxes keep their earlier limits, as they use more than the new ones: {}", error.what());
    }
    Message reply = reply_with("cgroup", machine->cgroups.name());
    reply.fields["user"] = user.uid;
    reply.fields["why_no_disks"] = holdings_.saved.why_no_disks();
    reply.fields["why_no_root_user"] = machine->why_no_root_user;
    reply.fields["has_criu"] = !machine->criu.empty();
    reply.fields["makes_sockets"] = ::geteuid() == 0;
    reply.fields["knows_volumes"] = true;
    Json& lacks = reply.fields["lacks"] = machine->lacks();
    if (holdings_.saved.disks() == nullptr) {
      lacks.push_back(
          fmt::format("workspaces have no disks, as {}. Their files are in memory, count towards memory_mib, and are "
                      "saved only on a pause or a stop. With root, each has a disk of its own that outlasts a crash "
                      "or a power cut, a writable root, and sudo",
                      holdings_.saved.why_no_disks()));
    } else if (machine->criu.empty()) {
      lacks.push_back(
          fmt::format("snapshots and forks have only files, and a pause frees no memory, as this host has no CRIU: {}",
                      kHowToGetCriu));
    }
    co_return reply;
  }

  Task<Message> stop(Message& /*request*/) {
    rules_.stop();
    co_return Message();
  }

  Task<Message> image_job(Message& /*request*/) {
    Message reply;
    reply.descriptor = start_image_job(holdings_.executor);
    co_return reply;
  }

  // Bases.

  Task<Message> start_base(Message& request) {
    const auto entry = std::make_shared<SessionBase>();
    entry->is_over = true;  // Unless the base starts.
    bases_[request.fields.at("base")] = entry;
    BaseEvents events;
    events.ready = [entry](std::int64_t bytes) { entry->bytes = bytes; };
    events.gone = [entry] {
      entry->is_over = true;
      entry->changed.notify();
    };
    const Template spec = template_from_json(request.fields.at("template"));
    if (spec.command.empty()) throw std::invalid_argument("the template has no command");
    std::tie(entry->base, entry->number) = holdings_.start_base(spec, std::move(events));
    entry->is_over = false;
    const std::shared_ptr<Base> base = entry->base;
    const OrStartFailure<void> ready = co_await base->await_ready(entry->dropped.get_token());
    if (ready) {
      Message reply = reply_with("bytes", entry->bytes);
      reply.fields["lack"] = base->identity().lack;
      co_return reply;
    }
    Message reply = reply_with("error", ready.error().cause);
    reply.fields["is_unavailable"] = ready.error().is_unavailable;
    co_return reply;
  }

  Task<Message> await_base(Message& request) {
    const std::int64_t handle = request.fields.at("base");
    const std::shared_ptr<SessionBase> entry = bases_.at(handle);
    while (!entry->is_over) co_await entry->changed.wait();
    entry->base.reset();
    bases_.erase(handle);
    co_return Message();
  }

  Task<Message> check_base(Message& request) {
    const auto found = bases_.find(request.fields.at("base"));
    const Base* base = found == bases_.end() ? nullptr : found->second->base.get();
    co_return reply_with("takes_requests", base != nullptr && base->takes_requests());
  }

  void drop(SessionBase& entry) const {
    entry.is_over = entry.is_over || std::ranges::any_of(holdings_.sandboxes(), [&](const auto& each) {
                      return each.second.base_number == entry.number && !each.second.sandbox->name().empty();
                    });
    entry.dropped.request_stop();
    entry.base.reset();
    entry.changed.notify();
  }

  Task<Message> drop_base(Message& request) {
    drop(*bases_.at(request.fields.at("base")));
    co_return Message();
  }

  // Sandboxes.

  [[nodiscard]] static Message reply_with_channel(const HostedSandbox& sandbox, UniqueFd channel) {
    Message reply = reply_with("bytes", sandbox.idle_bytes(), std::move(channel));
    reply.fields["has_disk"] = sandbox.has_disk();
    reply.fields["has_root"] = sandbox.has_root();
    reply.fields["kills_file"] = sandbox.memory_kills_file();
    return reply;
  }

  Task<Message> start(Message& request) {
    const auto base = bases_.find(request.fields.at("base"));
    if (base == bases_.end() || !base->second->base) throw std::runtime_error("the sandbox's base has ended");
    const SandboxId id = id_in(request);
    const auto sandbox =
        std::make_shared<HostedSandbox>(*holdings_.machine, holdings_.saved, base->second->base, std::to_string(id));
    holdings_.add(id, {sandbox, base->second->number, base->second->bytes});
    SandboxSource source{request.fields.value("snapshot", ""), request.fields.value("restores_processes", false)};
    UniqueFd channel = co_await sandbox->start(std::move(source));
    Message reply = reply_with_channel(*sandbox, std::move(channel));
    if (!request.fields.contains("snapshot")) co_return reply;
    add_memory(reply, sandbox->restored());
    reply.fields["unshared_bytes"] = sandbox->unshared_bytes();
    co_return reply;
  }

  Task<Message> kill(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    sandbox->kill();
    co_await sandbox->set_frozen(false);  // On cgroup v1, a frozen process dies only once thawed.
    co_return Message();
  }

  Task<Message> await_end(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    co_await sandbox->await_end();
    co_return Message();
  }

  Task<Message> remove(Message& request) {
    holdings_.watches.end_watch(id_in(request));
    const auto found = holdings_.sandboxes().find(id_in(request));
    if (found == holdings_.sandboxes().end()) co_return Message();
    const std::shared_ptr<HostedSandbox> sandbox = found->second.sandbox;
    co_await holdings_.remove(id_in(request));
    co_return sandbox->save_error().empty() ? Message() : reply_with("save_error", sandbox->save_error());
  }

  Task<Message> freeze(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const bool is_frozen = request.fields.at("is_frozen");
    co_await sandbox->set_frozen(is_frozen);
    holdings_.watches.note_handled(id_in(request));
    co_return Message();
  }

  Task<Message> memory_kills(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const int kills = co_await sandbox->memory_kills();
    co_return reply_with("kills", kills);
  }

  Task<Message> cpu_demand(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const double cores = co_await sandbox->monitor().cpu_demand();
    co_return reply_with("cores", cores);
  }

  Task<Message> held_bytes(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const std::int64_t bytes = co_await sandbox->monitor().held_bytes();
    co_return reply_with("bytes", bytes);
  }

  Task<Message> watch_memory(Message& request) {
    const std::int64_t growth_bytes = request.fields.at("growth_bytes");
    const auto bytes = co_await holdings_.watches.watch(id_in(request), sandbox_in(request), growth_bytes);
    if (!bytes) co_return Message();
    co_return reply_with("bytes", *bytes);
  }

  Task<Message> await_growth(Message& request) {
    const bool has_grown = co_await holdings_.watches.await_growth(id_in(request));
    co_return reply_with("has_grown", has_grown);
  }

  Task<Message> unwatch_memory(Message& request) {
    co_await holdings_.watches.unwatch(id_in(request), sandbox_in(request));
    co_return Message();
  }

  Task<Message> resize(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const Json& fields = request.fields;
    const OwnSize size{fields.at("cpu").get<double>(), fields.at("memory_bytes").get<std::int64_t>(),
                       fields.at("disk_bytes").get<std::int64_t>()};
    const std::string refusal = co_await sandbox->resize(size);
    if (refusal.empty()) co_return Message();
    co_return reply_with("refusal", refusal);
  }

  Task<Message> usage(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const SandboxUsage usage = co_await sandbox->usage();
    Message reply = reply_with("cpu_us", usage.cpu.count());
    reply.fields["memory_bytes"] = usage.memory_bytes;
    reply.fields["cache_bytes"] = usage.cache_bytes;
    reply.fields["disk_bytes"] = usage.disk_bytes;
    co_return reply;
  }

  Task<Message> make_socket(Message& request) {
    Message reply;
    reply.descriptor = sandbox_in(request)->make_socket(request.fields.at("is_ipv6"));
    co_return reply;
  }

  // Kept sandboxes and their files.

  Task<Message> keep(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const std::string name = request.fields.at("name");
    const bool restores = request.fields.at("restores");
    if (restores) co_await holdings_.prepare_to_restore(name);
    std::vector<VolumeMount> mounts;
    visit_volume_mounts(FieldReader(request.fields), mounts);
    co_await sandbox->keep(name, restores, holdings_.volumes, std::move(mounts));
    if (!sandbox->is_being_removed()) holdings_.remove_at_end(id_in(request));
    holdings_.try_checkpoints(*sandbox);
    co_return reply_with("has_disk", sandbox->has_disk());
  }

  // The sandbox begins as the scheduler expects of a new one: with no watch, and frozen only if it is paused.
  Task<Message> adopt(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const bool is_frozen = request.fields.at("is_frozen");
    co_await sandbox->monitor().unwatch_memory();
    co_await sandbox->set_frozen(is_frozen);
    holdings_.watches.note_handled(id_in(request));
    co_return reply_with_channel(*sandbox, sandbox->open_channel());
  }

  Task<Message> save_files(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    co_await sandbox->save_files();
    co_return Message();
  }

  Task<Message> checkpoint(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    const std::string obstacle = co_await holdings_.why_no_checkpoints(sandbox);
    if (!obstacle.empty()) throw CheckpointFailure(obstacle);
    if (has_ended_) throw std::runtime_error("the daemon has gone");
    co_await sandbox->checkpoint();
    co_await unwatch_memory(request);
    co_return reply_with("checkpoint_bytes", sandbox->checkpoint_bytes());
  }

  Task<Message> wake(Message& request) {
    const std::shared_ptr<HostedSandbox> sandbox = sandbox_in(request);
    co_await sandbox->wake();
    co_return reply_with("unshared_bytes", sandbox->unshared_bytes());
  }

  Task<Message> snapshot(Message& request) {
    const Json& fields = request.fields;
    SnapshotOrder order{fields.at("snapshot"), fields.at("memory"), fields.at("is_durable")};
    const std::string name = fields.at("name");
    const KeptMemory memory = co_await holdings_.snapshot(name, std::move(order));
    Message reply;
    add_memory(reply, memory);
    co_return reply;
  }

  Task<Message> measure_files(Message& request) {
    std::vector<std::string> names = request.fields.at("names");
    const std::vector<std::int64_t> sizes = co_await holdings_.measure_files(std::move(names));
    co_return reply_with("bytes", sizes);
  }

  Task<Message> has_files(Message& request) {
    const std::string name = request.fields.at("name");
    const bool exist = co_await holdings_.has_files(name);
    co_return reply_with("has_files", exist);
  }

  Task<Message> discard_files(Message& request) {
    const std::string name = request.fields.at("name");
    co_await holdings_.discard_files(name);
    co_return Message();
  }

  Task<Message> await_unsaved(Message& request) {
    const std::int64_t known_bytes = request.fields.at("bytes");
    while (!has_ended_ && holdings_.unsaved.memory_bytes() == known_bytes) co_await holdings_.unsaved.changed.wait();
    co_return reply_with("bytes", holdings_.unsaved.memory_bytes());
  }

  Task<Message> forget_ends(Message& request) {
    holdings_.journal.forget_ends_before(WallTime(Duration(request.fields.at("before_us").get<std::int64_t>())));
    co_return Message();
  }

  // Volumes.

  Task<Message> create_volume(Message& request) {
    const std::string name = request.fields.at("name");
    co_await holdings_.create_volume(name, request.fields.at("bytes"), request.fields.at("files"));
    co_return Message();
  }

  Task<Message> serve_volume(Message& request) {
    if (!holdings_.machine) throw std::runtime_error("the worker has not been prepared");
    const std::string name = request.fields.at("name");
    Message reply;
    reply.descriptor = co_await holdings_.volumes.serve(*holdings_.machine, name);
    co_return reply;
  }

  Task<Message> measure_volume(Message& request) {
    const std::string name = request.fields.at("name");
    const std::int64_t bytes = co_await holdings_.measure_volume(name);
    co_return reply_with("bytes", bytes);
  }

  // The daemon's sockets.

  Task<Message> hold_listener(Message& request) {
    holdings_.listener_address = request.fields.at("address");
    holdings_.listener = std::move(request.descriptor);
    rules_.on_serving();
    co_return Message();
  }

  Task<Message> get_listener(Message& request) {
    if (request.fields.at("address") != holdings_.listener_address) {
      holdings_.listener.reset();
      holdings_.connections.clear();
    }
    Message reply;
    if (holdings_.listener) reply.descriptor.reset(::fcntl(holdings_.listener.get(), F_DUPFD_CLOEXEC, 0));
    co_return reply;
  }

  Task<Message> hold_connection(Message& request) {
    if (request.descriptor) holdings_.connections.push_back(std::move(request.descriptor));
    co_return Message();
  }

  Task<Message> take_connection(Message& /*request*/) {
    Message reply;
    if (holdings_.connections.empty()) co_return reply;
    reply.descriptor = std::move(holdings_.connections.back());
    holdings_.connections.pop_back();
    co_return reply;
  }

  Holdings& holdings_;
  std::shared_ptr<MessageSocket> socket_;
  SessionRules rules_;
  int daemon_protocol_ = 0;
  bool has_ended_ = false;
  std::map<std::int64_t, std::shared_ptr<SessionBase>> bases_;  // By the number that the daemon chose.
};

}  // namespace

Task<> serve_daemon(Holdings& holdings, std::shared_ptr<MessageSocket> socket, SessionRules rules) {
  const auto session = std::make_shared<Session>(holdings, std::move(socket), std::move(rules));
  co_await session->serve();
}

}  // namespace sandfleet
