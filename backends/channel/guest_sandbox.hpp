#pragma once

#include <memory>
#include <stop_token>

#include "async/clock.hpp"
#include "backends/backend.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// What holds a guest, seen from outside. It is all that differs between the backends that run our guest.
class Enclosure {
 public:
  virtual ~Enclosure() = default;

  // Called once the guest is ready: applies the limits that would have slowed its start, and measures its memory.
  [[nodiscard]] virtual Task<std::int64_t> settle() = 0;

  [[nodiscard]] virtual Task<int> out_of_memory_kills(bool is_suspected) = 0;

  // If those show from outside only once the guest has ended: where the guest may find its cgroup's own count.
  [[nodiscard]] virtual std::vector<std::string> memory_event_files() const { return {}; }

  // Throws Refused. Thawing what is not frozen does nothing.
  [[nodiscard]] virtual Task<> set_frozen(bool is_frozen) = 0;

  // It keeps this up to date, if the disk's cap is one that the guest cannot feel.
  [[nodiscard]] virtual std::shared_ptr<const bool> is_disk_full() const { return std::make_shared<bool>(false); }
  [[nodiscard]] virtual bool was_killed_for_disk() const { return false; }

  [[nodiscard]] virtual std::optional<Folders> moved_folders() const { return std::nullopt; }

  // Whether the guest may have acted on frames without its answer getting out, as over a network.
  [[nodiscard]] virtual bool may_have_lost_answers() const { return false; }

  // Set if the channel crosses a network or an engine, which can stall. The clock times the checks for that.
  [[nodiscard]] virtual Clock* clock_if_remote() const { return nullptr; }

  // False if a program could write frames of its own, such as one that says that it never started.
  [[nodiscard]] virtual bool is_channel_private() const { return true; }

  [[nodiscard]] virtual std::shared_ptr<UsageMonitor> make_monitor() { return nullptr; }

  virtual void kill() = 0;

  // Completes when no process is left.
  [[nodiscard]] virtual Task<> await_end() = 0;

  // Frees the rest, after the end.
  [[nodiscard]] virtual Task<> remove() = 0;
};

// Awaits `build`, which gives the guest's channel or throws the cause, and goes on as `connect_guest` does.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> build_and_connect(Task<UniqueFd> build,
                                                                               std::unique_ptr<Enclosure> enclosure,
                                                                               const Template& spec,
                                                                               std::stop_token stop);

// Waits for the guest on `channel` to be ready. On failure the enclosure has been removed.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect_guest(UniqueFd channel,
                                                                           std::unique_ptr<Enclosure> enclosure,
                                                                           const Template& spec, std::stop_token stop);

}  // namespace sandfleet
