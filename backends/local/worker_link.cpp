#include "backends/local/worker_link.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "async/sleep.hpp"
#include "backends/local/start_worker.hpp"
#include "core/bytes.hpp"
#include "core/json_fields.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/protocol/folder_socket.hpp"
#include "worker/protocol/protocol.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

WorkerInventory inventory_in(const nlohmann::json& hello) {
  WorkerInventory inventory{.saved = hello.at("saved")};
  for (const nlohmann::json& each : hello.at("running")) {
    inventory.running[each.at("id")] = {each.at("name"),
                                        each.at("base"),
                                        each.at("base_bytes"),
                                        each.value("checkpoint_bytes", std::int64_t{0}),
                                        each.value("unshared_bytes", std::int64_t{0}),
                                        each.value("has_volumes", false)};
  }
  for (const nlohmann::json& each : hello.at("ends"))
    inventory.ends[each.at(0)] = WallTime(Duration(each.at(1).get<std::int64_t>()));
  return inventory;
}

void check_version(const nlohmann::json& hello) {
  const int version = hello.at("protocol");
  if (version >= protocol::kOldestVersion && version <= protocol::kVersion) return;
  throw std::runtime_error(fmt::format(
      "the worker is sandfleet {} with protocol {}, and this daemon drives protocols {} to {}. Stop the worker with "
      "SIGTERM, which saves its sandboxes' files, and start again",
      hello.value("version", ""), version, protocol::kOldestVersion, protocol::kVersion));
}

}  // namespace

Task<UniqueFd> WorkerLink::connect_or_start() {
  const UniqueFd folder = open_file(options_.data_folder, O_PATH | O_DIRECTORY);
  for (int attempt = 1; !closing_.stop_requested(); ++attempt) {
    if (UniqueFd socket = connect_in_folder(folder.get())) co_return socket;
    if (attempt == 100)
      spdlog::warn("waiting for a worker: start one with `sudo sandfleet worker --detach --data-dir {}`",
                   options_.data_folder);
    Task<> next = options_.starts_worker ? starting_thread_.run([this] { start_worker(options_.data_folder); })
                                         : sleep(clock_, 20ms, closing_.get_token());
    co_await std::move(next);
  }
  throw std::runtime_error("the daemon is stopping");
}

// A worker that is on its way out takes the connection and then ends it, so that is tried again.
Task<WorkerLink::Greeted> WorkerLink::greet() {
  for (int attempt = 1;; ++attempt) {
    UniqueFd socket = co_await connect_or_start();
    const ucred peer = peer_of(socket.get());
    Greeted worker{.connection = std::make_shared<WorkerConnection>(executor_, std::move(socket)), .user = peer.uid};
    spawn(executor_, WorkerConnection::serve(worker.connection));
    const auto slow = clock_.after(5s, [pid = peer.pid] { spdlog::warn("waiting for the worker, pid {}", pid); });
    const std::stop_callback on_close(closing_.get_token(), [&worker] { worker.connection->close(); });
    Task<Message> hello = worker.connection->call(worker_request("hello", {{"protocol", protocol::kVersion}}));
    try {
      worker.hello = (co_await std::move(hello)).fields;
      co_return Greeted(worker);
    } catch (const WorkerError&) {
      const bool has_refused = worker.connection->is_open();
      worker.connection->close();
      if (has_refused || attempt == 5) throw;
    }
  }
}

Task<HeldSockets> WorkerLink::take_sockets(WorkerConnection& worker) {
  HeldSockets held;
  Task<Message> listener = worker.call(worker_request("get_listener", {{"address", options_.listen_address}}));
  held.listener = (co_await std::move(listener)).descriptor;
  for (;;) {
    Task<Message> taking = worker.call(worker_request("take_connection"));
    Message taken = co_await std::move(taking);
    if (!taken.descriptor) co_return held;
    held.connections.push_back(std::move(taken.descriptor));
  }
}

Task<HeldSockets> WorkerLink::open() {
  Greeted worker = co_await greet();
  HeldSockets held = co_await take_sockets(*worker.connection);
  // A worker that someone else has started may have rights that one from this daemon would lack.
  const bool is_replaceable = !options_.starts_worker || worker.user == ::geteuid();
  if (worker.hello.at("build") != protocol::build_id() && worker.hello.at("running").empty() && is_replaceable) {
    spdlog::info("replacing the worker, which is of another build and holds no sandbox");
    worker.connection->send(worker_request("stop"));
    co_await worker.connection->await_end();
    worker = co_await greet();
  }
  check_version(worker.hello);
  if (worker.hello.at("build") != protocol::build_id())
    spdlog::info("driving a worker of another build, sandfleet {}", worker.hello.value("version", ""));
  inventory_ = inventory_in(worker.hello);
  // A successor from this daemon would isolate less, and could not open this worker's disks.
  if (worker.user != ::geteuid()) options_.starts_worker = false;
  co_await prepare(std::move(worker));
  is_following_ = true;
  spawn(executor_, follow_workers());
  co_return held;
}

Task<> WorkerLink::prepare(Greeted worker) {
  nlohmann::json settings;
  visit_worker_settings(FieldWriter(settings), options_.settings);
  Task<Message> preparing = worker.connection->call(worker_request("prepare", {{"settings", settings}}));
  try {
    const nlohmann::json reply = (co_await std::move(preparing)).fields;
    abilities_ = {
        .why_no_disks = reply.at("why_no_disks"),
        .why_no_root_user = reply.value("why_no_root_user", "the worker is of an older version, and must be restarted"),
        .lacks = reply.at("lacks")};
    worker.connection->set_features({.has_snapshots = worker.hello.at("protocol") >= protocol::kFirstWithSnapshots,
                                     .has_criu = reply.value("has_criu", false),
                                     .makes_sockets = reply.value("makes_sockets", false),
                                     .knows_volumes = reply.value("knows_volumes", false),
                                     .gives_authority = worker.hello.at("protocol") >= protocol::kFirstWithAuthority});
    spdlog::info("local sandboxes: uid {}, {} MiB in all, cgroup {}", reply.value("user", uid_t{0}),
                 options_.settings.memory_bytes / kMiB, reply.value("cgroup", ""));
  } catch (const WorkerError& error) {
    abilities_ = {.failure = error.what()};
  }
  connection_ = std::move(worker.connection);
  connection_->follow_unsaved_files();
  changed_.notify();
}

Task<> WorkerLink::follow_workers() {
  for (Duration pause{};; pause = std::clamp<Duration>(2 * pause, 50ms, 2s)) {
    const Instant began = clock_.now();
    co_await connection_->await_end();
    if (clock_.now() - began > 5s) pause = {};
    co_await sleep(clock_, pause, closing_.get_token());
    if (closing_.stop_requested()) break;
    spdlog::warn("the worker has ended, so its sandboxes have lost their processes");
    try {
      Greeted worker = co_await greet();
      check_version(worker.hello);
      // If only the connection had ended, the worker still has sandboxes that count as lost here.
      for (const auto& [id, running] : inventory_in(worker.hello).running)
        worker.connection->send(worker_request("remove", {{"id", id}}));
      co_await prepare(std::move(worker));
      send_listener();
      for (const std::string& name : undiscarded_) discard_files(name);
    } catch (const std::exception& error) {
      spdlog::warn("there is no worker: {}", error.what());
    }
    if (closing_.stop_requested()) break;
  }
  is_following_ = false;
  changed_.notify();
}

Task<> WorkerLink::await_worker(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { changed_.notify(); });
  while (!connection_->is_open() && is_following_ && !stop.stop_requested()) co_await changed_.wait();
}

// The first request makes sure that the worker has read all earlier ones. The second round is for a worker that was
// being greeted during the first.
Task<> WorkerLink::close(bool stops_worker) {
  closing_.request_stop();
  do {
    const std::shared_ptr<WorkerConnection> worker = connection_;
    Task<Message> last = worker->call(worker_request(stops_worker ? "stop" : "forget_ends", {{"before_us", 0}}));
    try {
      co_await std::move(last);
      if (!stops_worker) worker->close();
    } catch (const WorkerError& error) {
      spdlog::debug("no last word from the worker: {}", error.what());
    }
    co_await worker->await_end();
    while (is_following_) co_await changed_.wait();
  } while (connection_->is_open());
}

void WorkerLink::share_listener(int listener) {
  listener_ = copy_descriptor(listener);
  send_listener();
}

void WorkerLink::send_listener() {
  UniqueFd copy(::fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0));
  if (copy) connection_->send(worker_request("hold_listener", {{"address", options_.listen_address}}, std::move(copy)));
}

void WorkerLink::leave_connection(UniqueFd connection) {
  connection_->send(worker_request("hold_connection", nlohmann::json::object(), std::move(connection)));
}

void WorkerLink::discard_files(const std::string& name) {
  undiscarded_.insert(name);
  spawn(executor_,
        await_discard(connection_, connection_->call(worker_request("discard_files", {{"name", name}})), name));
}

Task<> WorkerLink::await_discard(std::shared_ptr<WorkerConnection> worker, Task<Message> discarding, std::string name) {
  try {
    co_await std::move(discarding);
  } catch (const WorkerError& error) {
    if (!worker->is_open()) co_return;
    spdlog::warn("cannot delete the files of the sandbox {}: {}", name, error.what());
  }
  undiscarded_.erase(name);
}

void WorkerLink::remove_sandbox(SandboxId id) { connection_->send(worker_request("remove", {{"id", id}})); }

void WorkerLink::forget_ends_before(WallTime time) {
  connection_->send(worker_request("forget_ends", {{"before_us", time.time_since_epoch().count()}}));
}

}  // namespace sandfleet
