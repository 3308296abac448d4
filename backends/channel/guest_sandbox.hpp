// The one implementation of Sandbox, which talks to our guest over a channel. A backend supplies the channel and a
// SandboxDriver.
#pragma once

#include <memory>
#include <stop_token>

#include "async/clock.hpp"
#include "backends/backend.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Controls one sandbox from outside: its cgroup, container, pod or cloud instance. This is the only part of a sandbox
// that differs between backends. The Sandbox that `connect_guest` returns owns the driver, and ends it by calling
// `kill`, `await_end` and `remove`, in that order.
class SandboxDriver {
 public:
  virtual ~SandboxDriver() = default;

  // Called once the guest is ready. Applies the limits that would have slowed the start, and returns the sandbox's
  // memory use.
  [[nodiscard]] virtual Task<std::int64_t> finish_start() = 0;

  // As Sandbox::out_of_memory_kills.
  [[nodiscard]] virtual Task<int> out_of_memory_kills(bool is_suspected) = 0;

  // For a backend that sees out-of-memory kills only after the sandbox has ended: the paths inside the sandbox at which
  // the guest may find its cgroup's own count.
  [[nodiscard]] virtual std::vector<std::string> memory_event_files() const { return {}; }

  // Throws Refused. Thawing a sandbox that is not frozen does nothing.
  [[nodiscard]] virtual Task<> set_frozen(bool is_frozen) = 0;

  [[nodiscard]] virtual bool has_disk() const { return false; }
  [[nodiscard]] virtual bool has_root() const { return false; }
  [[nodiscard]] virtual KeptMemory restored() const { return {}; }
  [[nodiscard]] virtual Checkpoints* checkpoints() { return nullptr; }
  [[nodiscard]] virtual std::optional<Folders> moved_folders() const { return std::nullopt; }

  // Whether the guest may have acted on frames without its answer arriving, as can happen over a network.
  [[nodiscard]] virtual bool may_have_lost_answers() const { return false; }

  // Not null if the channel crosses a network or a container engine, which can stall. A StallWatch then uses the clock.
  [[nodiscard]] virtual Clock* clock_if_remote() const { return nullptr; }

  // False if a program could write frames to the channel, and so claim for example that it never started.
  [[nodiscard]] virtual bool is_channel_private() const { return true; }

  [[nodiscard]] virtual std::shared_ptr<UsageMonitor> make_monitor() { return nullptr; }
  [[nodiscard]] virtual Task<SandboxUsage> usage() { throw no_usage(); }
  [[nodiscard]] virtual Task<> resize(const Limits& /*limits*/) { throw no_resizing(); }

  // A TCP socket in the sandbox's network, not yet connected. None if the backend cannot make one.
  [[nodiscard]] virtual Task<UniqueFd> make_socket(bool /*is_ipv6*/) { co_return UniqueFd(); }

  // As in Sandbox. The guest is told afterwards, and is given `secret` for its ChannelSource.
  [[nodiscard]] virtual Task<Kept> keep(KeepRequest /*request*/, std::string /*secret*/) { co_return Kept(); }
  [[nodiscard]] virtual Task<> save_files() { co_return; }
  // For the driver of an adopted sandbox: returns a new channel to its guest. Throws on failure, and soon after `kill`
  // or `begin_letting_go`.
  [[nodiscard]] virtual Task<UniqueFd> reconnect() { throw std::logic_error("this driver adopts no sandbox"); }
  [[nodiscard]] virtual Task<bool> await_found() { co_return false; }  // As Sandbox::await_found.
  // These two take the place of `kill`, and of `await_end` and `remove`, for a sandbox that is left to the next daemon.
  // The channel has been told to hang up before the first.
  virtual void begin_letting_go() {}
  [[nodiscard]] virtual Task<> finish_letting_go() { co_return; }

  // `lost` is for a loss that would not close the channel by itself. It is never called from within a call.
  virtual void on_silent_loss(const std::function<void()>& /*lost*/) {}

  virtual void kill() = 0;
  // As `kill`, when `remove` is sure to follow.
  virtual void kill_for_good() { kill(); }

  // Completes when no process is left. The driver of a pod or a cloud sandbox cannot see that, and does not wait for
  // it.
  [[nodiscard]] virtual Task<> await_end() = 0;

  // Frees the remaining resources. Also called on its own, if building the sandbox failed.
  [[nodiscard]] virtual Task<> remove() = 0;
};

// Awaits `build`, which returns the guest's channel or throws, and then continues as `connect_guest`.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> build_and_connect(Task<UniqueFd> build,
                                                                               std::unique_ptr<SandboxDriver> driver,
                                                                               const Template& spec,
                                                                               std::stop_token stop);

// For Backend::adopt. The sandbox gets its channel from the driver's `reconnect`.
[[nodiscard]] std::unique_ptr<Sandbox> adopt_guest(const Executor& executor, std::unique_ptr<SandboxDriver> driver,
                                                   const Template& spec, bool is_frozen);

// Waits for the guest on `channel` to be ready, and returns its sandbox. On failure, the driver's `remove` has
// completed.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect_guest(UniqueFd channel,
                                                                           std::unique_ptr<SandboxDriver> driver,
                                                                           const Template& spec, std::stop_token stop);

}  // namespace sandfleet
