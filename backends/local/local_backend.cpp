#include "backends/local/local_backend.hpp"

#include <fmt/format.h>

#include "backends/local/local_driver.hpp"
#include "backends/local/snapshot_bases.hpp"
#include "core/outcome.hpp"
#include "worker/bases/base_command.hpp"
#include "worker/host_advice.hpp"

namespace sandfleet {
namespace {

constexpr const char* kWorkerTooOld =
    "snapshots and credentials need a newer worker than the one that runs: restart the worker";

class LocalBaseHandle final : public BaseHandle {
 public:
  LocalBaseHandle(Clock& clock, std::shared_ptr<WorkerBase> base) : clock_(clock), base_(std::move(base)) {}

  Task<OrStartFailure<void>> await_ready(std::stop_token stop) override { return base_->await_ready(std::move(stop)); }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    const Instant overdue_at = clock_.now() + (spec.start_timeout / 2);
    auto sandbox = co_await start_local_sandbox(base_, id, spec, stop);
    if (sandbox) co_return sandbox;
    // The news of a base's end comes only once all its processes are gone, and every start until then would fail.
    const bool takes_requests = co_await base_->takes_requests();
    if (!takes_requests || clock_.now() >= overdue_at) is_broken_ = true;
    co_return sandbox;
  }

  [[nodiscard]] bool is_usable() const override { return !is_broken_ && !base_->has_ended(); }

 private:
  Clock& clock_;
  std::shared_ptr<WorkerBase> base_;
  bool is_broken_ = false;
};

class LocalBackend final : public Backend, public BaseMaker, private SavedFiles {
 public:
  LocalBackend(Executor executor, Clock& clock, WorkerLink& worker)
      : executor_(std::move(executor)), clock_(clock), worker_(worker) {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    const WorkerAbilities& abilities = worker_.abilities();
    if (abilities.failure) return abilities.failure;
    if ((spec.writable_root == WritableRoot::yes || !spec.image().empty()) && !abilities.why_no_root_user.empty())
      return fmt::format("an image or a writable root cannot be had, as {}", abilities.why_no_root_user);
    if (spec.storage == Storage::disk && !abilities.why_no_disks.empty()) {
      return fmt::format(
          R"(storage = "disk" cannot be had, as {}. Run `sandfleet worker` as root on this data folder before the )"
          R"(daemon starts, or set storage = "memory")",
          abilities.why_no_disks);
    }
    if (!spec.snapshot.empty() && !worker_.connection()->features().has_snapshots) return kWorkerTooOld;
    if (!spec.authority.empty() && !worker_.connection()->features().gives_authority) return kWorkerTooOld;
    const std::int64_t most_bytes = worker_.settings().memory_bytes;
    if (spec.limits.memory_bytes <= most_bytes) return find_missing_program(spec);
    return fmt::format("its memory_mib of {} is more than the host.memory_mib of {}", spec.limits.memory_bytes / kMiB,
                       most_bytes / kMiB);
  }

  std::shared_ptr<BaseHandle> start_base(const Template& spec, BaseEvents events) override {
    ++live_bases_;
    events.gone = [this, gone = std::move(events.gone)] {
      --live_bases_;
      base_gone_.notify();
      gone();
    };
    auto base = std::make_shared<WorkerBase>(executor_, worker_, ++started_bases_, spec, std::move(events));
    return std::make_shared<LocalBaseHandle>(clock_, std::move(base));
  }

  // There is nothing to prepare: local sandboxes share only bases, which the scheduler starts through BaseMaker.
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token /*stop*/) override {
    if (auto obstacle = find_obstacle(spec)) co_return tl::make_unexpected(StartFailure{std::move(*obstacle), true});
    co_return OrStartFailure<void>();
  }

  // For a sandbox from a snapshot, and for `check_local_backend`. Others come from BaseHandle::start.
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    const std::shared_ptr<BaseHandle> base = snapshot_bases_.base_for(spec);
    const OrStartFailure<void> ready = co_await base->await_ready(stop);
    if (!ready) co_return tl::make_unexpected(ready.error());
    co_return co_await base->start(id, spec, stop);
  }

  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& /*handle*/,
                                 bool is_frozen) override {
    const auto found = worker_.inventory().running.find(id);
    if (found == worker_.inventory().running.end()) return nullptr;
    std::weak_ptr<const std::int64_t>& known = inherited_bases_[found->second.base];
    const auto base = known.expired() ? std::make_shared<const std::int64_t>(found->second.base_bytes) : known.lock();
    known = base;
    return adopt_local_sandbox(executor_, worker_.connection(), base, id, found->second, spec, is_frozen);
  }

  [[nodiscard]] std::int64_t inherited_bytes() const override {
    std::erase_if(inherited_bases_, [](const auto& each) { return each.second.expired(); });
    std::int64_t bytes = worker_.connection()->unsaved_bytes() + snapshot_bases_.bytes();
    for (const auto& [number, base] : inherited_bases_) bytes += *base.lock();
    return bytes;
  }

  [[nodiscard]] bool has_brake(const Template& /*spec*/) const override {
    return worker_.connection()->features().has_snapshots;
  }
  SavedFiles* saved_files(const Template& /*spec*/) override { return this; }

  void retire(const Template& /*spec*/) override {}

  Task<> unprovision() override {
    snapshot_bases_.let_go_of_all();
    while (live_bases_ > 0) co_await base_gone_.wait();
  }

 private:
  Task<bool> exist(std::string name) override {
    co_await worker_.await_worker(std::stop_token());
    Task<Message> asking = worker_.connection()->call(worker_request("has_files", {{"name", name}}));
    try {
      const Message reply = co_await std::move(asking);
      co_return reply.fields.value("has_files", true);
    } catch (const WorkerError&) {
      co_return true;
    }
  }

  void discard(const std::string& name) override { worker_.discard_files(name); }

  Task<Message> ask_about_snapshots(Message request, const char* what) {
    const std::shared_ptr<WorkerConnection> worker = worker_.connection();
    if (!worker->features().has_snapshots) throw Refused(RefusalCode::unsupported, kWorkerTooOld);
    co_return co_await worker->call_or_refuse(std::move(request), what);
  }

  Task<KeptMemory> snapshot(std::string name, SnapshotOrder order) override {
    Message request = worker_request(
        "snapshot",
        {{"name", name}, {"snapshot", order.name}, {"memory", order.memory}, {"is_durable", order.is_durable}});
    const Message reply = co_await ask_about_snapshots(std::move(request), "cannot take the snapshot");
    co_return kept_memory_in(reply);
  }

  Task<std::vector<std::int64_t>> measure(std::vector<std::string> names) override {
    Message request = worker_request("measure_files", {{"names", names}});
    const Message reply = co_await ask_about_snapshots(std::move(request), "cannot measure the snapshots");
    co_return reply.fields.at("bytes").get<std::vector<std::int64_t>>();
  }

  Executor executor_;
  Clock& clock_;
  WorkerLink& worker_;
  std::int64_t started_bases_ = 0;
  int live_bases_ = 0;
  Condition base_gone_;
  SnapshotBases snapshot_bases_{clock_, *this};
  // The memory of each base of an earlier daemon, by the worker's number for it. Its adopted sandboxes own the value.
  mutable std::map<std::int64_t, std::weak_ptr<const std::int64_t>> inherited_bases_;
};

}  // namespace

std::unique_ptr<Backend> make_local_backend(const Executor& executor, Clock& clock, WorkerLink& worker) {
  return std::make_unique<LocalBackend>(executor, clock, worker);
}

Task<> check_local_backend(Backend& backend) {
  const Template bare{.name = "host check", .command = {"true"}, .limits = {.memory_bytes = 16 * kMiB, .cpu = 0.1}};
  if (const auto obstacle = backend.find_obstacle(bare))
    throw std::runtime_error(fmt::format("cannot make a sandbox: {}\n{}", *obstacle, host_advice()));
  auto sandbox = co_await backend.start(/*id=*/0, bare, std::stop_token());
  if (sandbox) {
    co_await (*sandbox)->destroy();
    sandbox->reset();
  }
  co_await backend.unprovision();
  if (!sandbox)
    throw std::runtime_error(fmt::format("cannot make a sandbox: {}\n{}", sandbox.error().cause, host_advice()));
}

}  // namespace sandfleet
