#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "async/clock.hpp"
#include "async/condition.hpp"
#include "backends/backend.hpp"

namespace sandfleet::test {

// The inside of a fake sandbox, which outlives it. A process there does nothing but what a test emits for it.
struct FakeGuest {
  void emit(ProcessEvent event);
  void exit(int code) { emit(Exited{code}); }

  // The sandbox ends, and its owner is told.
  void die();

  [[nodiscard]] bool is_running() const { return !processes.empty() && !is_dead; }

  SandboxId id = 0;
  std::string template_name;
  Environment env;

  // What it was given.
  std::vector<ProcessSpec> processes;
  std::string input;
  bool is_input_closed = false;
  std::vector<int> signals;
  std::string note;  // Of the last process. If an adopted guest has one, it offers that process.

  // What it will answer.
  std::map<std::string, std::string> files;
  bool is_out_of_memory = false;
  bool stalls_reads = false;
  std::deque<ProcessEvent> events;

  bool is_frozen = false;
  bool is_dead = false;
  bool is_let_go = false;  // It is then dead only to this daemon.
  bool is_destroyed = false;
  Condition changed;
};

// How one start goes.
struct FakeStart {
  static constexpr Duration kNever = std::chrono::hours(24 * 365);

  Duration time{};
  std::optional<StartFailure> failure;
  bool is_dead_unnoticed = false;  // It looks ready, and turns out to be lost when it is given a process.
};

class FakeBackend final : public Backend {
 public:
  FakeBackend(Executor executor, Clock& clock) : executor_(std::move(executor)), clock_(clock) {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& /*spec*/) const override { return {}; }
  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override;
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override;
  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle,
                                 bool is_frozen) override;
  SavedFiles* saved_files(const Template& /*spec*/) override { return files; }
  void retire(const Template& spec) override { retired.push_back(spec.name); }
  Task<> unprovision() override { co_return; }

  // What a test sets.
  std::deque<FakeStart> next_starts;
  FakeStart usual_start;                           // Once those are used up.
  std::map<std::string, std::string> unavailable;  // Templates that cannot be provisioned, and why.
  Duration teardown_time{};
  std::int64_t idle_bytes = kMiB;
  std::function<void(SandboxId)> on_start;
  std::function<void(SandboxId)> on_end;  // Not for a sandbox that is let go.
  std::function<void(FakeGuest&)> on_process;
  std::function<void(FakeGuest&)> on_signal;
  std::function<Task<Kept>(FakeGuest&, KeepRequest)> on_keep;
  std::function<Task<>(FakeGuest&, bool is_frozen)> on_freeze;
  std::function<bool(FakeGuest&)> on_adopt;  // Fills the guest in, or returns false if the sandbox is gone.
  SavedFiles* files = nullptr;

  // What it has seen. A sandbox is alive from the call of `start` until that fails or it has been destroyed.
  std::vector<Instant> start_times;
  std::deque<FakeGuest> guests;  // In the order that they became ready.
  std::vector<std::string> retired;
  int alive = 0;
  int most_alive = 0;

 private:
  class FakeSandbox;

  void note_end(SandboxId id);

  Executor executor_;
  Clock& clock_;
};

}  // namespace sandfleet::test
