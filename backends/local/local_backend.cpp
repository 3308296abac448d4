#include "backends/local/local_backend.hpp"

#include <spdlog/spdlog.h>

#include <map>

#include "async/condition.hpp"
#include "backends/local/base_command.hpp"
#include "backends/local/homes.hpp"
#include "backends/local/host_advice.hpp"
#include "backends/local/local_enclosure.hpp"

namespace sandfleet {
namespace {

// A zygote's children share its hash seed and address layout, so what one run learns of them should not hold for long.
constexpr Duration kZygoteLifetime = std::chrono::minutes(10);

class LocalBackend final : public Backend {
 public:
  LocalBackend(const Executor& executor, Clock& clock, const LocalSettings& settings, uid_t user)
      : memory_bytes_(settings.memory_bytes),
        host_{executor, clock, user, CgroupTree(settings.memory_bytes, settings.processes, user), settings.homes} {
    if (!host_.homes.empty()) {
      remove_folder(host_.homes);
      make_home(host_.homes, user);
    }
    spdlog::info("local sandboxes: uid {}, {} MiB in all, cgroup {}", user, memory_bytes_ / kMiB, host_.cgroups.name());
  }

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    if (spec.limits.memory_bytes <= memory_bytes_) return find_missing_program(spec);
    return fmt::format("its memory_mib of {} is more than the host.memory_mib of {}", spec.limits.memory_bytes / kMiB,
                       memory_bytes_ / kMiB);
  }

  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    const auto base = co_await ready_base(spec, stop);
    co_return base.map([](const auto&) {});
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    auto base = co_await ready_base(spec, stop);
    if (!base) co_return tl::make_unexpected(base.error());
    const Instant overdue_at = host_.clock.now() + (spec.start_timeout / 2);
    auto sandbox = co_await start_local_sandbox(host_, *base, id, spec, stop);
    // The base may be stuck. Its sandboxes keep it until they end.
    if (!sandbox && host_.clock.now() >= overdue_at && bases_[spec.name].current == *base)
      bases_[spec.name].current.reset();
    co_return sandbox;
  }

  void retire(const Template& spec) override { bases_.erase(spec.name); }

  Task<> unprovision() override {
    bases_.clear();
    while (live_bases_ > 0) co_await base_gone_.wait();
  }

 private:
  struct Bases {
    std::shared_ptr<Base> current;
    std::shared_ptr<Base> successor;  // Starting, while the current one still serves.
    Instant renew_at;
  };

  Task<OrStartFailure<std::shared_ptr<Base>>> ready_base(const Template& spec, std::stop_token stop) {
    Bases& bases = bases_[spec.name];
    renew_zygote(bases, spec);
    if (!bases.current || bases.current->has_ended()) {
      if (auto obstacle = find_obstacle(spec)) co_return tl::make_unexpected(StartFailure{std::move(*obstacle), true});
      bases.current = start_base(bases, spec);
    }
    std::shared_ptr<Base> base = bases.current;
    const OrStartFailure<void> ready = co_await base->await_ready(stop);
    if (!ready) co_return tl::make_unexpected(ready.error());
    co_return base;
  }

  void renew_zygote(Bases& bases, const Template& spec) {
    if (spec.runtime != Runtime::python || !spec.zygote || !bases.current) return;
    if (bases.successor && bases.successor->is_ready()) bases.current = std::move(bases.successor);
    if (host_.clock.now() >= bases.renew_at) bases.successor = start_base(bases, spec);
  }

  std::shared_ptr<Base> start_base(Bases& bases, const Template& spec) {
    bases.renew_at = host_.clock.now() + kZygoteLifetime;
    ++live_bases_;
    return std::make_shared<Base>(host_, spec, [this] {
      --live_bases_;
      base_gone_.notify();
    });
  }

  std::int64_t memory_bytes_;
  LocalHost host_;
  std::map<std::string, Bases> bases_;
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
