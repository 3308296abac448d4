#include "backends/local/local_driver.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "backends/channel/guest_sandbox.hpp"
#include "backends/local/local_volumes.hpp"
#include "backends/local/worker_monitor.hpp"
#include "core/json_fields.hpp"
#include "core/outcome.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

nlohmann::json start_fields(std::int64_t base, const Template& spec) {
  if (spec.snapshot.empty()) return {{"base", base}};
  return {{"base", base}, {"snapshot", spec.snapshot}, {"restores_processes", spec.restored_bytes > 0}};
}

// The driver of a local sandbox, which it controls through the worker. The channel goes straight to the guest.
class LocalDriver final : public SandboxDriver, private Checkpoints {
 public:
  LocalDriver(std::shared_ptr<WorkerConnection> worker, std::shared_ptr<const void> base, SandboxId id,
              const WorkerInventory::Running& found = {}, bool is_frozen = false)
      : worker_(std::move(worker)),
        base_(std::move(base)),
        id_(id),
        has_volumes_(found.has_volumes),
        unshared_bytes_(found.unshared_bytes),
        checkpoint_bytes_(found.checkpoint_bytes),
        may_be_frozen_(is_frozen && checkpoint_bytes_ == 0) {}
  LocalDriver(const LocalDriver&) = delete;
  LocalDriver& operator=(const LocalDriver&) = delete;
  ~LocalDriver() override { worker_->on_end(id_, {}); }

  // Returns the guest's channel. Throws on failure, after which `remove` must still be called.
  Task<UniqueFd> build(std::int64_t base, const Template& spec, std::stop_token stop) {
    Task<Message> starting = ask("start", start_fields(base, spec));
    const std::stop_callback on_stop(stop, [this] { kill_for_good(); });
    co_return co_await take_channel(std::move(starting));
  }

  Task<UniqueFd> reconnect() override { return take_channel(ask("adopt", {{"is_frozen", may_be_frozen_}})); }

  Task<std::int64_t> finish_start() override { co_return idle_bytes_; }

  Task<int> out_of_memory_kills(bool /*is_suspected*/) override {
    if (shows_no_kills()) co_return 0;
    Task<Message> counting = ask("memory_kills");
    try {
      const Message reply = co_await std::move(counting);
      memory_kills_ = reply.fields.at("kills");
    } catch (const WorkerError& error) {
      spdlog::debug("cannot tell whether a sandbox ran out of memory: {}", error.what());
    }
    co_return memory_kills_;
  }

  Task<> set_frozen(bool is_frozen) override {
    if (!is_frozen && (!may_be_frozen_ || removal_)) co_return;
    may_be_frozen_ = is_frozen;
    Task<Message> change = ask("freeze", {{"is_frozen", is_frozen}});
    try {
      co_await std::move(change);
    } catch (const WorkerError& error) {
      if (is_frozen) throw Refused(RefusalCode::unsupported, fmt::format("cannot pause: {}", error.what()));
      if (worker_->is_open()) spdlog::warn("cannot thaw a sandbox: {}", error.what());
    }
  }

  Task<Kept> keep(KeepRequest request, std::string /*secret*/) override {
    has_volumes_ = !request.volumes.empty();
    if (has_volumes_) check_knows_volumes(*worker_);
    nlohmann::json fields{{"name", request.name}, {"restores", request.restores_files}};
    visit_volume_mounts(FieldWriter(fields), request.volumes);
    Task<Message> keeping = ask_or_refuse("cannot give the sandbox its files", "keep", std::move(fields));
    const Message reply = co_await std::move(keeping);
    has_disk_ = reply.fields.at("has_disk");
    const Kept kept{.ends_unseen = false};
    co_return kept;
  }

  Task<> save_files() override {
    if (has_disk_) co_return;
    Task<Message> saving = ask_or_refuse("cannot save the sandbox's files", "save_files");
    co_await std::move(saving);
  }

  Task<> resize(const Limits& limits) override {
    Task<Message> resizing =
        ask_or_refuse("cannot resize the sandbox", "resize",
                      {{"cpu", limits.cpu}, {"memory_bytes", limits.memory_bytes}, {"disk_bytes", limits.disk_bytes}});
    const Message reply = co_await std::move(resizing);
    if (reply.fields.contains("refusal")) throw Refused(RefusalCode::invalid_field, reply.fields.at("refusal"));
  }

  Task<SandboxUsage> usage() override {
    Task<Message> measuring = ask_or_refuse("cannot measure the sandbox", "usage");
    const nlohmann::json reply = (co_await std::move(measuring)).fields;
    const SandboxUsage usage{Duration(reply.at("cpu_us").get<std::int64_t>()), reply.at("memory_bytes"),
                             reply.at("cache_bytes"), reply.at("disk_bytes")};
    co_return usage;
  }

  Task<UniqueFd> make_socket(bool is_ipv6) override {
    if (!worker_->features().makes_sockets) co_return UniqueFd();
    Task<Message> making = ask("make_socket", {{"is_ipv6", is_ipv6}});
    try {
      Message reply = co_await std::move(making);
      co_return std::move(reply.descriptor);
    } catch (const WorkerError& error) {
      spdlog::debug("cannot make a socket in a sandbox: {}", error.what());
    }
    co_return UniqueFd();
  }

  [[nodiscard]] bool has_disk() const override { return has_disk_; }
  [[nodiscard]] bool has_root() const override { return has_root_; }
  [[nodiscard]] KeptMemory restored() const override { return restored_; }
  Checkpoints* checkpoints() override {
    return (worker_->features().has_criu && has_root_) || is_checkpointed() ? this : nullptr;
  }
  std::shared_ptr<UsageMonitor> make_monitor() override { return make_worker_monitor(worker_, id_); }

  // On cgroup v1, a frozen sandbox outlasts its worker until the next worker thaws it.
  void on_silent_loss(const std::function<void()>& lost) override { worker_->on_end(id_, lost); }

  void kill() override {
    if (!removal_) worker_->send(worker_request("kill", {{"id", id_}}));
  }

  // One request then serves for `kill`, `await_end` and `remove`.
  void kill_for_good() override {
    if (!removal_) removal_.emplace(ask("remove"));
  }

  Task<> await_end() override { return await_removal(removal_ ? std::move(*removal_) : ask("await_end")); }

  Task<> remove() override {
    kill_for_good();
    return await_removal(std::move(*removal_));
  }

 private:
  [[nodiscard]] std::int64_t checkpoint_bytes() const override { return checkpoint_bytes_; }
  [[nodiscard]] bool can_checkpoint() const override { return !has_volumes_; }
  [[nodiscard]] std::int64_t unshared_bytes() const override { return unshared_bytes_; }

  Task<> checkpoint() override {
    Task<Message> saving = ask_or_refuse("cannot save the sandbox's processes", "checkpoint");
    const Message reply = co_await std::move(saving);
    checkpoint_bytes_ = reply.fields.at("checkpoint_bytes");
  }

  Task<> wake() override {
    Task<Message> waking = ask_or_refuse("cannot restore the sandbox's processes", "wake");
    const Message reply = co_await std::move(waking);
    unshared_bytes_ = reply.fields.at("unshared_bytes");
    checkpoint_bytes_ = 0;
  }

  Task<Message> ask_or_refuse(const char* what, const char* op, nlohmann::json fields = nlohmann::json::object()) {
    fields["id"] = id_;
    return worker_->call_or_refuse(worker_request(op, std::move(fields)), what);
  }

  Task<Message> ask(const char* op, nlohmann::json fields = nlohmann::json::object()) {
    fields["id"] = id_;
    return worker_->call(worker_request(op, std::move(fields)));
  }

  // Every run's reply waits for this question, and reading the cgroup's file is much faster than asking the worker.
  [[nodiscard]] bool shows_no_kills() const {
    try {
      return read_file(kills_file_).find("\noom_kill 0\n") != std::string::npos;
    } catch (const std::system_error&) {
      return false;
    }
  }

  Task<UniqueFd> take_channel(Task<Message> call) {
    Message reply = co_await std::move(call);
    if (!reply.descriptor) throw std::system_error(EMFILE, std::generic_category(), "receiving the sandbox's channel");
    idle_bytes_ = reply.fields.at("bytes");
    has_disk_ = reply.fields.at("has_disk");
    has_root_ = reply.fields.value("has_root", false);
    kills_file_ = reply.fields.at("kills_file");
    restored_ = kept_memory_in(reply);
    unshared_bytes_ = reply.fields.value("unshared_bytes", unshared_bytes_);
    co_return std::move(reply.descriptor);
  }

  // A failure means that the sandbox or its worker is gone. `call` may have been awaited already.
  static Task<> await_removal(Task<Message> call) {
    if (!call.valid()) co_return;
    try {
      const Message reply = co_await std::move(call);
      if (reply.fields.contains("save_error")) spdlog::error("{}", reply.fields.value("save_error", ""));
    } catch (const WorkerError& error) {
      spdlog::debug("a sandbox was gone already: {}", error.what());
    }
  }

  std::shared_ptr<WorkerConnection> worker_;
  std::shared_ptr<const void> base_;
  SandboxId id_;
  std::int64_t idle_bytes_ = 0;
  std::string kills_file_;
  int memory_kills_ = 0;
  bool has_disk_ = false;
  bool has_root_ = false;
  bool has_volumes_;
  KeptMemory restored_;
  std::int64_t unshared_bytes_;
  std::int64_t checkpoint_bytes_;
  bool may_be_frozen_;
  std::optional<Task<Message>> removal_;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_local_sandbox(std::shared_ptr<WorkerBase> base, SandboxId id,
                                                                   const Template& spec, std::stop_token stop) {
  auto driver = std::make_unique<LocalDriver>(base->worker(), base, id);
  Task<UniqueFd> build = driver->build(base->number(), spec, stop);
  return build_and_connect(std::move(build), std::move(driver), spec, std::move(stop));
}

std::unique_ptr<Sandbox> adopt_local_sandbox(const Executor& executor, std::shared_ptr<WorkerConnection> worker,
                                             std::shared_ptr<const void> base, SandboxId id,
                                             const WorkerInventory::Running& found, const Template& spec,
                                             bool is_frozen) {
  auto driver = std::make_unique<LocalDriver>(std::move(worker), std::move(base), id, found, is_frozen);
  return adopt_guest(executor, std::move(driver), spec, is_frozen);
}

}  // namespace sandfleet
