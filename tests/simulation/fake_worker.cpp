#include "tests/simulation/fake_worker.hpp"

#include <stdexcept>

#include "async/sleep.hpp"

namespace sandfleet::test {

void end_on_host(World& world, SandboxId id) {
  HostSandbox& sandbox = world.on_host.at(id);
  if (sandbox.ended) return;
  sandbox.ended = world.clock.now();
  world.worker.ends[id] = world.clock.wall_time();
}

void end_worker(World& world) {
  for (auto& [id, sandbox] : world.on_host) {
    if (sandbox.name.empty() || !sandbox.is_running()) continue;
    sandbox.struck = world.clock.now();
    if (sandbox.guest == nullptr || sandbox.guest->is_let_go) {
      end_on_host(world, id);
    } else {
      sandbox.guest->die();
    }
  }
}

FakeWorkerLink::FakeWorkerLink(World& world, Clock& clock, FakeBackend& backend)
    : world_(world), clock_(clock), inventory_{.saved = world.worker.saved, .ends = world.worker.ends} {
  world.worker.deadline.reset();
  for (const auto& [id, sandbox] : world.on_host) {
    if (!sandbox.ended) inventory_.running[id].name = sandbox.name;
  }
  backend.files = this;
  backend.on_end = [&world](SandboxId id) { end_on_host(world, id); };
  backend.on_keep = [this](FakeGuest& guest, KeepRequest request) { return keep(guest, std::move(request)); };
  backend.on_freeze = [this](FakeGuest& guest, bool is_frozen) { return set_frozen(guest, is_frozen); };
  backend.on_adopt = [this](FakeGuest& guest) { return adopt(guest); };
}

Task<> FakeWorkerLink::travel() { return sleep(clock_, world_.dice.up_to(kWorkerLatency)); }

Task<Kept> FakeWorkerLink::keep(FakeGuest& guest, KeepRequest request) {
  co_await travel();
  if (guest.is_dead) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
  world_.check(world_.holder_of(request.name) == nullptr, "a long-lived sandbox exists twice");
  if (request.restores_files && !world_.worker.saved.contains(request.name))
    throw Refused(RefusalCode::start_failed, "the files are gone");
  if (request.restores_files) ++world_.events["a restored sandbox"];
  HostSandbox& sandbox = world_.on_host.at(guest.id);
  sandbox.name = request.name;
  sandbox.guest = &guest;
  world_.worker.saved.insert(request.name);
  if (on_kept) on_kept();
  co_await travel();
  const Kept kept{.ends_unseen = false};
  co_return kept;
}

Task<> FakeWorkerLink::set_frozen(FakeGuest& guest, bool is_frozen) {
  HostSandbox& sandbox = world_.on_host.at(guest.id);
  sandbox.is_frozen = is_frozen;
  if (sandbox.command) sandbox.command->was_frozen = true;
  return travel();
}

bool FakeWorkerLink::adopt(FakeGuest& guest) {
  HostSandbox& sandbox = world_.on_host.at(guest.id);
  if (sandbox.ended) return false;
  ++world_.events[guest.is_frozen ? "an adopted paused sandbox" : "an adopted sandbox"];
  world_.note_adoption(sandbox, guest);
  return true;
}

Task<bool> FakeWorkerLink::exist(std::string name) {
  co_await travel();
  co_return world_.worker.saved.contains(name);
}

void FakeWorkerLink::discard(const std::string& name) { world_.worker.saved.erase(name); }

Task<KeptMemory> FakeWorkerLink::snapshot(std::string /*name*/, SnapshotOrder /*order*/) {
  throw std::logic_error("the simulated worker was asked for a snapshot");
}

Task<std::vector<std::int64_t>> FakeWorkerLink::measure(std::vector<std::string> /*names*/) {
  throw std::logic_error("the simulated worker was asked to measure snapshots");
}

void FakeWorkerLink::close(bool stops_worker) {
  for (auto& [id, sandbox] : world_.on_host) {
    if (sandbox.name.empty() || !sandbox.is_running()) end_on_host(world_, id);
    if (sandbox.ended && sandbox.guest != nullptr && sandbox.guest->is_let_go)
      sandbox.unwatched = clock_.now() - *sandbox.ended;
    sandbox.guest = nullptr;
  }
  if (stops_worker) return end_worker(world_);
  world_.worker.deadline = world_.clock.after(kLongestGap, [&world = world_] {
    if (std::ranges::any_of(world.on_host, [](const auto& each) { return each.second.is_running(); }))
      ++world.events["a gap past the limit"];
    end_worker(world);
  });
}

}  // namespace sandfleet::test
