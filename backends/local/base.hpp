#pragma once

#include <memory>
#include <span>
#include <stop_token>

#include "backends/backend.hpp"
#include "backends/local/local_host.hpp"
#include "guest/spawn_protocol.hpp"

namespace sandfleet {

// A template's bubblewrap sandbox, in which a spawner or a zygote builds the real ones. No user code runs in it.
// Its sandboxes end with it, so each of them shares in owning it.
class Base {
 public:
  // Begins to start it. `on_gone` is called when its processes have ended, which may be after it is dropped.
  Base(LocalHost& host, const Template& spec, std::function<void()> on_gone);
  Base(const Base&) = delete;
  Base& operator=(const Base&) = delete;
  ~Base();

  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] Task<OrStartFailure<void>> await_ready(std::stop_token stop);

  // The answer comes on the channel among `descriptors`. Throws if the base has ended.
  [[nodiscard]] Task<> request_sandbox(SpawnRequest request, std::span<const int> descriptors, std::stop_token stop);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sandfleet
