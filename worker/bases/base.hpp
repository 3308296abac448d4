#pragma once

#include <memory>
#include <span>
#include <stop_token>

#include "backends/bases.hpp"
#include "guest/spawn_protocol.hpp"
#include "worker/bases/base_identity.hpp"
#include "worker/machine.hpp"

namespace sandfleet {

// A confined process that builds one template's sandboxes. Its PID 1 is the spawner (guest/spawn_loop.hpp), which may
// be a Python zygote. No user's code runs in a base. A base's sandboxes end with it, so they share ownership with the
// daemon's session, and the process ends when the last owner lets go.
class Base {
 public:
  // Begins to start the base, in a new cgroup of that name. `events` may be called after this object is destroyed.
  Base(Machine& machine, const Template& spec, const std::string& cgroup_name, BaseEvents events);
  Base(const Base&) = delete;
  Base& operator=(const Base&) = delete;
  ~Base();

  [[nodiscard]] const Template& spec() const;
  [[nodiscard]] const BaseIdentity& identity() const;  // Complete once the base is ready.
  [[nodiscard]] bool is_ready() const;
  // These two are for a base that is ready. With a writable root, the process is the PID 1 of the base's namespace.
  [[nodiscard]] int pidfd() const;
  [[nodiscard]] std::int64_t memory_bytes() const;
  // False as soon as the spawner dies, which can be long before all of the base's processes are gone.
  [[nodiscard]] bool takes_requests() const;
  [[nodiscard]] Task<OrStartFailure<void>> await_ready(std::stop_token stop);

  // Sends a request to the spawner, which answers on the channel that is first in `descriptors`. Throws if the base has
  // ended.
  [[nodiscard]] Task<> request_sandbox(SpawnRequest request, std::span<const int> descriptors, std::stop_token stop);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sandfleet
