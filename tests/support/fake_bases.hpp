#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/bases.hpp"
#include "tests/support/fake_backend.hpp"

namespace sandfleet::test {

// What became of one fake base.
struct FakeBase {
  // The base ends at once, and its sandboxes with it.
  void die();

  std::string template_name;
  std::vector<FakeGuest*> guests;
  bool is_ready = false;
  bool is_dropped = false;
  bool is_dead = false;
  bool is_gone = false;
  Condition changed;
};

// A backend with bases, whose sandboxes are those of a FakeBackend.
class FakeBases final : public Backend, public BaseMaker {
 public:
  FakeBases(Executor executor, Clock& clock, FakeBackend& sandboxes)
      : executor_(std::move(executor)), clock_(clock), sandboxes_(sandboxes) {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& /*spec*/) const override { return {}; }
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    return sandboxes_.provision(spec, std::move(stop));
  }
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    return sandboxes_.start(id, spec, std::move(stop));
  }
  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle,
                                 bool is_frozen) override {
    return sandboxes_.adopt(id, spec, handle, is_frozen);
  }
  SavedFiles* saved_files(const Template& spec) override { return sandboxes_.saved_files(spec); }
  void retire(const Template& spec) override { sandboxes_.retire(spec); }
  Task<> unprovision() override { co_return; }

  std::shared_ptr<BaseHandle> start_base(const Template& spec, BaseEvents events) override;

  // What a test sets.
  Duration start_time{};
  std::int64_t bytes = 8 * kMiB;

  // What it has seen.
  std::deque<FakeBase> bases;                    // In the order of their starts.
  std::map<SandboxId, const FakeBase*> base_of;  // Of each sandbox that became ready.
  int alive = 0;
  int most_alive = 0;

 private:
  class Handle;

  Task<> live(FakeBase& base, BaseEvents events);

  Executor executor_;
  Clock& clock_;
  FakeBackend& sandboxes_;
};

}  // namespace sandfleet::test
