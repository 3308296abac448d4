#pragma once

#include <memory>
#include <span>
#include <stop_token>

#include "backends/bases.hpp"
#include "backends/local/local_host.hpp"
#include "guest/spawn_protocol.hpp"

namespace sandfleet {

// A template's bubblewrap sandbox, in which a spawner or a zygote builds the real ones. No user code runs in it.
// Its sandboxes end with it, so each of them shares in owning it.
class Base {
 public:
  // Begins to start it, in a cgroup of that name. The events may come after it is dropped.
  Base(LocalHost& host, const Template& spec, const std::string& cgroup_name, BaseEvents events);
  Base(const Base&) = delete;
  Base& operator=(const Base&) = delete;
  ~Base();

  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] Task<OrStartFailure<void>> await_ready(std::stop_token stop);

  // The answer comes on the channel among `descriptors`. Throws if the base has ended.
  [[nodiscard]] Task<> request_sandbox(SpawnRequest request, std::span<const int> descriptors, std::stop_token stop);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sandfleet
