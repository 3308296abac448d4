#include "tests/support/fake_bases.hpp"

#include <algorithm>

#include "async/sleep.hpp"

namespace sandfleet::test {

void FakeBase::die() {
  is_dead = true;
  for (FakeGuest* guest : guests) guest->die();
  changed.notify();
}

class FakeBases::Handle final : public BaseHandle {
 public:
  Handle(FakeBases& backend, FakeBase& base) : backend_(backend), base_(base) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() override {
    base_.is_dropped = true;
    base_.changed.notify();
  }

  Task<OrStartFailure<void>> await_ready(std::stop_token stop) override {
    const std::stop_callback on_stop(stop, [this] { base_.changed.notify(); });
    while (!base_.is_ready && !base_.is_dead && !stop.stop_requested()) co_await base_.changed.wait();
    if (base_.is_ready && !base_.is_dead) co_return OrStartFailure<void>();
    co_return tl::make_unexpected(StartFailure{"the base is not ready"});
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    auto sandbox = co_await backend_.start(id, spec, std::move(stop));
    if (sandbox) {
      base_.guests.push_back(&backend_.sandboxes_.guests.back());
      backend_.base_of[id] = &base_;
    }
    co_return sandbox;
  }

  [[nodiscard]] bool is_usable() const override { return !base_.is_dead; }

 private:
  FakeBases& backend_;
  FakeBase& base_;
};

std::shared_ptr<BaseHandle> FakeBases::start_base(const Template& spec, BaseEvents events) {
  FakeBase& base = bases.emplace_back();
  base.template_name = spec.name;
  most_alive = std::max(most_alive, ++alive);
  spawn(executor_, live(base, std::move(events)));
  return std::make_shared<Handle>(*this, base);
}

Task<> FakeBases::live(FakeBase& base, BaseEvents events) {
  co_await sleep(clock_, start_time);
  base.is_ready = true;
  events.ready(bytes);
  base.changed.notify();
  while (!base.is_dropped && !base.is_dead) co_await base.changed.wait();
  for (std::size_t index = 0; index < base.guests.size(); ++index) {
    while (!base.guests[index]->is_dead) co_await base.guests[index]->changed.wait();
  }
  base.is_gone = true;
  --alive;
  events.gone();
}

}  // namespace sandfleet::test
