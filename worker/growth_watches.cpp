#include "worker/growth_watches.hpp"

#include <spdlog/spdlog.h>

#include "worker/protocol/protocol.hpp"

namespace sandfleet {
namespace {

// A watched sandbox that grows would take memory that belongs to others, so it waits for the next daemon.
Task<> freeze_for_next_daemon(std::shared_ptr<HostedSandbox> sandbox) {
  try {
    co_await sandbox->await_free();
    co_await sandbox->set_frozen(true);
  } catch (const std::exception& error) {
    spdlog::warn("a sandbox that waits for memory has not stopped: {}", error.what());
  }
}

}  // namespace

void GrowthWatches::Watch::conclude(bool is_grown) {
  has_grown = has_grown.value_or(is_grown);
  changed.notify();
}

void GrowthWatches::note_daemon_left() {
  has_daemon_ = false;
  for (const auto& [id, watch] : std::exchange(watches_, {})) watch->conclude(false);
}

Task<std::optional<std::int64_t>> GrowthWatches::watch(SandboxId id, std::shared_ptr<HostedSandbox> sandbox,
                                                       std::int64_t growth_bytes) {
  end_watch(id);
  const auto watch = watches_[id] = std::make_shared<Watch>();
  std::function<void()> on_growth = [this, watch, id, weak = std::weak_ptr(sandbox)] {
    watch->conclude(true);
    if (const std::shared_ptr<HostedSandbox> grown = weak.lock()) note_growth(id, grown);
  };
  const std::optional<std::int64_t> bytes =
      co_await sandbox->monitor().watch_memory(growth_bytes, std::move(on_growth));
  release_brake(id, *sandbox);
  co_return bytes;
}

void GrowthWatches::note_growth(SandboxId id, const std::shared_ptr<HostedSandbox>& sandbox) {
  unhandled_.insert(id);
  if (unhandled_.size() > protocol::kMostUnbrakedSandboxes) sandbox->brake();
  if (!has_daemon_) spawn(executor_, freeze_for_next_daemon(sandbox));
}

Task<bool> GrowthWatches::await_growth(SandboxId id) {
  const std::shared_ptr<Watch> watch = watches_.at(id);
  while (!watch->has_grown) co_await watch->changed.wait();
  co_return *watch->has_grown;
}

Task<> GrowthWatches::unwatch(SandboxId id, std::shared_ptr<HostedSandbox> sandbox) {
  end_watch(id);
  co_await sandbox->monitor().unwatch_memory();
  release_brake(id, *sandbox);
}

void GrowthWatches::end_watch(SandboxId id) {
  if (const auto ended = watches_.extract(id)) ended.mapped()->conclude(false);
}

void GrowthWatches::release_brake(SandboxId id, HostedSandbox& sandbox) {
  note_handled(id);
  if (!sandbox.is_being_removed()) sandbox.release_brake();
}

}  // namespace sandfleet
