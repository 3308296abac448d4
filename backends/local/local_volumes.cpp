#include "backends/local/local_volumes.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "backends/channel/guest_files.hpp"
#include "core/outcome.hpp"

namespace sandfleet {
namespace {

// A client's requests tend to come in a row, and starting a file server takes longer than most of them.
constexpr Duration kLinger = std::chrono::seconds(5);

// The daemon's channel to one volume's file server. Requests share it, and the server ends with its last owner.
class FileServerLink {
 public:
  explicit FileServerLink(const Executor& executor)
      : channel_(std::make_shared<Channel>(asio::posix::stream_descriptor(executor))),
        greeting_(channel_),
        files_(make_volume_files(channel_)) {}
  FileServerLink(const FileServerLink&) = delete;
  ~FileServerLink() { channel_->hang_up(); }

  [[nodiscard]] Files& files() const { return *files_; }
  [[nodiscard]] bool has_ended() const { return state_->has_ended; }

  // `starting` is the worker's call that gives the channel's socket.
  void connect(const Executor& executor, Task<Message> starting) {
    spawn(executor, serve(channel_, state_, std::move(starting)));
  }

  // Throws Refused if the server could not be started.
  Task<> await_started() const {
    while (state_->is_starting) co_await state_->started.wait();
    if (state_->failure) throw Refused(*state_->failure);
  }

 private:
  struct State {
    bool is_starting = true;
    bool has_ended = false;
    std::optional<Refusal> failure;
    Condition started;
  };

  static Task<> serve(std::shared_ptr<Channel> channel, std::shared_ptr<State> state, Task<Message> starting) {
    try {
      Message reply = co_await std::move(starting);
      if (!reply.descriptor) throw Refused(RefusalCode::limit_reached, "the daemon has too many open files");
      channel->connect(std::move(reply.descriptor));
    } catch (const Refused& refused) {
      state->failure = refused.refusal();
    }
    state->is_starting = false;
    state->started.notify();
    try {
      if (!state->failure) co_await channel->serve();
    } catch (const ProtocolError& error) {
      spdlog::warn("a volume's file server broke the protocol: {}", error.what());
    }
    state->has_ended = true;
    channel->close(/*may_have_lost_frames=*/false);
  }

  std::shared_ptr<Channel> channel_;
  Channel::Stream greeting_;  // Stream 0 is the guest's own, so no operation may get that number.
  std::shared_ptr<Files> files_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

class LocalVolumes final : public VolumeDisks {
 public:
  LocalVolumes(Executor executor, Clock& clock, WorkerLink& worker)
      : executor_(std::move(executor)), clock_(clock), worker_(worker) {}

  [[nodiscard]] std::string_view backend() const override { return "local"; }

  Task<> create(std::string id, std::int64_t bytes, int files) override {
    Task<Message> creating =
        ask("cannot create the volume", "create_volume", {{"name", id}, {"bytes", bytes}, {"files", files}});
    co_await std::move(creating);
  }

  void discard(const std::string& id) override {
    servers_.erase(id);
    worker_.discard_files(id);
  }

  Task<std::shared_ptr<Files>> open(std::string id) override {
    const std::shared_ptr<FileServerLink> link = link_to(id);
    co_await link->await_started();
    co_return std::shared_ptr<Files>(link, &link->files());
  }

  Task<std::int64_t> measure(std::string id) override {
    Task<Message> measuring = ask("cannot measure the volume", "measure_volume", {{"name", id}});
    const Message reply = co_await std::move(measuring);
    co_return reply.fields.at("bytes").get<std::int64_t>();
  }

 private:
  struct Server {
    std::weak_ptr<FileServerLink> link;
    std::shared_ptr<FileServerLink> lingering;  // The same link, until `end_of_linger`.
    std::unique_ptr<Alarm> end_of_linger;
  };

  Task<Message> ask(const char* what, const char* op, nlohmann::json fields) {
    const WorkerAbilities& abilities = worker_.abilities();
    const std::string lack = abilities.failure.value_or(abilities.why_no_disks.empty() ? abilities.why_no_root_user
                                                                                       : abilities.why_no_disks);
    if (!lack.empty()) {
      throw Refused(RefusalCode::unsupported,
                    fmt::format("volumes need a worker with root and disks, and this host has none: {}", lack));
    }
    check_knows_volumes(*worker_.connection());
    if (!worker_.connection()->is_open())
      throw Refused({RefusalCode::start_failed, fmt::format("{}: the worker is restarting", what), 1});
    return worker_.connection()->call_or_refuse(worker_request(op, std::move(fields)), what);
  }

  std::shared_ptr<FileServerLink> link_to(const std::string& id) {
    Server& server = servers_[id];
    std::shared_ptr<FileServerLink> link = server.link.lock();
    if (!link || link->has_ended()) {
      link = std::make_shared<FileServerLink>(executor_);
      link->connect(executor_, ask("cannot open the volume", "serve_volume", {{"name", id}}));
    }
    server.link = server.lingering = link;
    server.end_of_linger = clock_.after(kLinger, [&server] { server.lingering.reset(); });
    return link;
  }

  Executor executor_;
  Clock& clock_;
  WorkerLink& worker_;
  std::map<std::string, Server> servers_;  // By the volume's id.
};

}  // namespace

std::unique_ptr<VolumeDisks> make_local_volumes(const Executor& executor, Clock& clock, WorkerLink& worker) {
  return std::make_unique<LocalVolumes>(executor, clock, worker);
}

void check_knows_volumes(const WorkerConnection& worker) {
  if (!worker.features().knows_volumes)
    throw Refused(RefusalCode::unsupported, "volumes need a newer worker than the one that runs: restart the worker");
}

}  // namespace sandfleet
