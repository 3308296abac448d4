#include "backends/local/local_backend.hpp"

#include <spdlog/spdlog.h>

#include <string>

#include "async/condition.hpp"
#include "backends/local/base_command.hpp"
#include "backends/local/folder_tree.hpp"
#include "backends/local/host_advice.hpp"
#include "backends/local/local_driver.hpp"

namespace sandfleet {
namespace {

class LocalBaseHandle final : public BaseHandle {
 public:
  LocalBaseHandle(LocalHost& host, std::shared_ptr<Base> base) : host_(host), base_(std::move(base)) {}

  Task<OrStartFailure<void>> await_ready(std::stop_token stop) override { return base_->await_ready(std::move(stop)); }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    const Instant overdue_at = host_.clock.now() + (spec.start_timeout / 2);
    auto sandbox = co_await start_local_sandbox(host_, base_, id, spec, stop);
    if (!sandbox && host_.clock.now() >= overdue_at) seems_stuck_ = true;
    co_return sandbox;
  }

  [[nodiscard]] bool is_usable() const override { return !seems_stuck_ && !base_->has_ended(); }

 private:
  LocalHost& host_;
  std::shared_ptr<Base> base_;
  bool seems_stuck_ = false;
};

class LocalBackend final : public Backend, public BaseMaker {
 public:
  LocalBackend(const Executor& executor, Clock& clock, const LocalSettings& settings, uid_t user)
      : memory_bytes_(settings.memory_bytes),
        host_{executor, clock, user, CgroupTree(settings.memory_bytes, settings.processes, user), settings.homes} {
    if (!host_.homes.empty()) {
      remove_folder(host_.homes);
      make_private_folder(host_.homes, user);
    }
    spdlog::info("local sandboxes: uid {}, {} MiB in all, cgroup {}", user, memory_bytes_ / kMiB, host_.cgroups.name());
  }

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    if (spec.limits.memory_bytes <= memory_bytes_) return find_missing_program(spec);
    return fmt::format("its memory_mib of {} is more than the host.memory_mib of {}", spec.limits.memory_bytes / kMiB,
                       memory_bytes_ / kMiB);
  }

  std::shared_ptr<BaseHandle> start_base(const Template& spec, BaseEvents events) override {
    ++live_bases_;
    events.gone = [this, gone = std::move(events.gone)] {
      --live_bases_;
      base_gone_.notify();
      gone();
    };
    const std::string cgroup_name = std::to_string(++started_bases_);
    return std::make_shared<LocalBaseHandle>(host_,
                                             std::make_shared<Base>(host_, spec, cgroup_name, std::move(events)));
  }

  // There is nothing to prepare: local sandboxes share only bases, which the scheduler starts through BaseMaker.
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token /*stop*/) override {
    if (auto obstacle = find_obstacle(spec)) co_return tl::make_unexpected(StartFailure{std::move(*obstacle), true});
    co_return OrStartFailure<void>();
  }

  // Makes a sandbox with a base of its own, for `check_local_backend`. The scheduler uses BaseHandle::start instead.
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    OrStartFailure<void> ready = co_await provision(spec, stop);
    if (!ready) co_return tl::make_unexpected(ready.error());
    const std::shared_ptr<BaseHandle> base = start_base(spec, {[](std::int64_t /*bytes*/) {}, [] {}});
    ready = co_await base->await_ready(stop);
    if (!ready) co_return tl::make_unexpected(ready.error());
    co_return co_await base->start(id, spec, stop);
  }

  void retire(const Template& /*spec*/) override {}

  Task<> unprovision() override {
    while (live_bases_ > 0) co_await base_gone_.wait();
  }

 private:
  std::int64_t memory_bytes_;
  LocalHost host_;
  std::int64_t started_bases_ = 0;
  int live_bases_ = 0;
  Condition base_gone_;
};

}  // namespace

std::unique_ptr<Backend> make_local_backend(const Executor& executor, Clock& clock, const LocalSettings& settings) {
  return std::make_unique<LocalBackend>(executor, clock, settings,
                                        ::geteuid() == 0 ? settings.sandbox_uid : ::geteuid());
}

Task<> check_local_backend(Backend& backend) {
  const Template bare{.name = "host check", .command = {"true"}, .limits = {.memory_bytes = 16 * kMiB, .cpu = 0.1}};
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
