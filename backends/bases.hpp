// The ability of a backend whose sandboxes are built by a *base*: a process of one template that runs no user's code.
// A base takes memory of its own, so the scheduler decides when each one starts and stops.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

#include "backends/backend.hpp"

namespace sandfleet {

// Whether the template's bases are zygotes, whose forks share a hash seed and an address layout. Any other base
// executes each sandbox's programs afresh, so that the kernel gives them their own.
[[nodiscard]] inline bool uses_zygotes(const Template& spec) { return spec.runtime == Runtime::python && spec.zygote; }

// Keeps one base running. The base ends once this has been dropped and its last sandbox has ended.
class BaseHandle {
 public:
  virtual ~BaseHandle() = default;

  [[nodiscard]] virtual Task<OrStartFailure<void>> await_ready(std::stop_token stop) = 0;

  // As Backend::start. The base must be ready.
  [[nodiscard]] virtual Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                                             std::stop_token stop) = 0;

  // False once the base has ended or seems stuck.
  [[nodiscard]] virtual bool is_usable() const = 0;
};

// Neither is called from within a call to the backend.
struct BaseEvents {
  std::function<void(std::int64_t bytes)> ready;  // With the memory that the base takes. Never called after `gone`.
  std::function<void()> gone;                     // Its processes have ended, which may be long after its handle.
};

class BaseMaker {
 public:
  virtual ~BaseMaker() = default;

  // Begins to start a base. The template must have no obstacle.
  [[nodiscard]] virtual std::shared_ptr<BaseHandle> start_base(const Template& spec, BaseEvents events) = 0;
};

}  // namespace sandfleet
