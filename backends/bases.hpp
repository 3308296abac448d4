// The extra interface of a backend whose sandboxes are built by a *base*: a process that serves one template and runs
// no user's code. A base takes memory of its own, so the scheduler decides when each base starts and stops.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

#include "backends/backend.hpp"

namespace sandfleet {

// Whether the template's bases are zygotes, whose forks share a hash seed and an address layout. Any other base
// executes each sandbox's programs afresh, so its sandboxes share neither.
[[nodiscard]] inline bool uses_zygotes(const Template& spec) { return spec.runtime == Runtime::python && spec.zygote; }

// Keeps one base running. The scheduler owns the handle. The base ends once the handle has been dropped and the base's
// last sandbox has ended.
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

// Callbacks about one base. Neither is called from within a call to the backend.
struct BaseEvents {
  std::function<void(std::int64_t bytes)> ready;  // Gets the base's memory use. Never called after `gone`.
  std::function<void()> gone;  // The base's processes have ended, perhaps long after its handle was dropped.
};

// Implemented by a Backend that uses bases.
class BaseMaker {
 public:
  virtual ~BaseMaker() = default;

  // Begins to start a base, and returns without waiting. Backend::find_obstacle must have accepted the template.
  [[nodiscard]] virtual std::shared_ptr<BaseHandle> start_base(const Template& spec, BaseEvents events) = 0;
};

}  // namespace sandfleet
