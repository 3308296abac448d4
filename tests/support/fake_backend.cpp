#include "tests/support/fake_backend.hpp"

#include <algorithm>

#include "async/sleep.hpp"
#include "core/outcome.hpp"

namespace sandfleet::test {
namespace {

class FakeProcess final : public Process {
 public:
  FakeProcess(FakeBackend& backend, FakeGuest& guest)
      : backend_(backend), guest_(guest), has_started_(!guest.is_dead) {}

  void write_input(std::string_view bytes) override { guest_.input += bytes; }
  void close_input() override { guest_.is_input_closed = true; }
  void signal(int number) override {
    guest_.signals.push_back(number);
    if (backend_.on_signal && !guest_.is_dead) backend_.on_signal(guest_);
  }

  void resize(TerminalSize /*size*/) override {}
  [[nodiscard]] std::size_t queued_input_bytes() const override { return 0; }
  Task<> await_input_taken(std::stop_token /*stop*/) override { co_return; }
  Task<int> await_pid() override {
    if (!has_started_) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
    co_return static_cast<int>(guest_.processes.size());
  }

  Task<ProcessEvent> next_event() override {
    while (guest_.events.empty() && !guest_.is_dead) co_await guest_.changed.wait();
    if (guest_.events.empty()) co_return SandboxLost{has_started_};
    ProcessEvent event = std::move(guest_.events.front());
    guest_.events.pop_front();
    co_return event;
  }

 private:
  FakeBackend& backend_;
  FakeGuest& guest_;
  bool has_started_;
};

}  // namespace

void FakeGuest::emit(ProcessEvent event) {
  events.push_back(std::move(event));
  changed.notify();
}

void FakeGuest::die() {
  is_dead = true;
  changed.notify();
}

class FakeBackend::FakeSandbox final : public Sandbox {
 public:
  FakeSandbox(FakeBackend& backend, FakeGuest& guest, bool is_dead_unnoticed)
      : backend_(backend), guest_(guest), is_dead_unnoticed_(is_dead_unnoticed) {
    spawn(backend.executor_, announce_loss());
  }

  std::unique_ptr<Process> start(const ProcessSpec& spec) override {
    if (is_dead_unnoticed_) guest_.die();
    if (!guest_.is_dead) guest_.processes.push_back(spec);
    if (!guest_.is_dead && spec.command) guest_.note = spec.command->note;
    if (!guest_.is_dead && backend_.on_process) backend_.on_process(guest_);
    return std::make_unique<FakeProcess>(backend_, guest_);
  }

  Task<Kept> keep(KeepRequest request) override {
    if (is_dead_unnoticed_) guest_.die();
    Kept kept;
    if (backend_.on_keep) kept = co_await backend_.on_keep(guest_, std::move(request));
    if (guest_.is_dead) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
    co_return kept;
  }

  void let_go() override {
    guest_.is_let_go = true;
    guest_.die();
  }

  Task<std::vector<AdoptedProcess>> adopt_processes() override {
    while (guest_.is_frozen && !guest_.is_dead) co_await guest_.changed.wait();
    std::vector<AdoptedProcess> adopted;
    if (guest_.note.empty() || guest_.is_dead) co_return adopted;
    const int pid = static_cast<int>(guest_.processes.size());
    adopted.push_back({std::make_unique<FakeProcess>(backend_, guest_), pid, guest_.note});
    co_return adopted;
  }

  Task<tl::expected<std::string, std::string>> read_file(std::string path, std::size_t most_bytes) override {
    while (guest_.stalls_reads && !guest_.is_dead) co_await guest_.changed.wait();
    if (guest_.is_dead) co_return tl::make_unexpected("the sandbox has ended");
    const auto found = guest_.files.find(path);
    if (found == guest_.files.end()) co_return tl::make_unexpected("no such file");
    if (found->second.size() > most_bytes) co_return tl::make_unexpected("too large");
    co_return found->second;
  }

  std::shared_ptr<Files> files(const FileUser& /*user*/) override { return nullptr; }

  Task<> set_frozen(bool is_frozen) override {
    if (backend_.on_freeze) co_await backend_.on_freeze(guest_, is_frozen);
    guest_.is_frozen = is_frozen;
    guest_.changed.notify();
  }

  Task<int> out_of_memory_kills(bool /*is_suspected*/) override { co_return int{guest_.is_out_of_memory}; }
  [[nodiscard]] std::int64_t idle_bytes() const override { return backend_.idle_bytes; }
  void on_lost(std::function<void()> lost) override { lost_ = std::move(lost); }
  void kill() override { guest_.die(); }

  Task<> destroy() override {
    kill();
    while (!has_announced_loss_) co_await guest_.changed.wait();
    if (guest_.is_let_go) {
      --backend_.alive;
      co_return;
    }
    co_await sleep(backend_.clock_, backend_.teardown_time);
    guest_.is_destroyed = true;
    backend_.note_end(guest_.id);
  }

 private:
  Task<> announce_loss() {
    while (!guest_.is_dead) co_await guest_.changed.wait();
    if (lost_) lost_();
    has_announced_loss_ = true;
    guest_.changed.notify();
  }

  FakeBackend& backend_;
  FakeGuest& guest_;
  bool is_dead_unnoticed_;
  bool has_announced_loss_ = false;
  std::function<void()> lost_;
};

void FakeBackend::note_end(SandboxId id) {
  --alive;
  if (on_end) on_end(id);
}

std::unique_ptr<Sandbox> FakeBackend::adopt(SandboxId id, const Template& spec, const std::string& /*handle*/,
                                            bool is_frozen) {
  FakeGuest& guest = guests.emplace_back();
  guest.id = id;
  guest.template_name = spec.name;
  guest.is_frozen = is_frozen;
  if (!on_adopt || !on_adopt(guest)) {
    guests.pop_back();
    return nullptr;
  }
  most_alive = std::max(most_alive, ++alive);
  return std::make_unique<FakeSandbox>(*this, guest, /*is_dead_unnoticed=*/false);
}

Task<OrStartFailure<void>> FakeBackend::provision(const Template& spec, std::stop_token /*stop*/) {
  const auto found = unavailable.find(spec.name);
  if (found == unavailable.end()) co_return OrStartFailure<void>();
  co_return tl::make_unexpected(StartFailure{found->second, /*is_unavailable=*/true});
}

Task<OrStartFailure<std::unique_ptr<Sandbox>>> FakeBackend::start(SandboxId id, const Template& spec,
                                                                  std::stop_token stop) {
  FakeStart plan = next_starts.empty() ? usual_start : next_starts.front();
  if (!next_starts.empty()) next_starts.pop_front();
  if (on_start) on_start(id);
  start_times.push_back(clock_.now());
  most_alive = std::max(most_alive, ++alive);

  Condition over;
  const auto alarm = clock_.after(plan.time, [&over] { over.notify(); });
  const std::stop_callback on_stop(stop, [&over] { over.notify(); });
  if (!stop.stop_requested()) co_await over.wait();
  if (stop.stop_requested()) plan.failure = StartFailure{"stopped"};
  if (plan.failure) {
    note_end(id);
    co_return tl::make_unexpected(*plan.failure);
  }
  FakeGuest& guest = guests.emplace_back();
  guest.id = id;
  guest.template_name = spec.name;
  guest.env = spec.env;
  co_return std::make_unique<FakeSandbox>(*this, guest, plan.is_dead_unnoticed);
}

}  // namespace sandfleet::test
