#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

#include "async/task.hpp"
#include "backends/files.hpp"
#include "backends/usage_monitor.hpp"
#include "core/process.hpp"
#include "core/sandbox.hpp"
#include "core/template.hpp"

namespace sandfleet {

// A process in a sandbox. Dropping it does not end the process.
class Process {
 public:
  virtual ~Process() = default;

  // Queued, and sent as fast as the process reads.
  virtual void write_input(std::string_view bytes) = 0;
  virtual void close_input() = 0;
  virtual void signal(int number) = 0;
  virtual void resize(TerminalSize size) = 0;

  [[nodiscard]] virtual std::size_t queued_input_bytes() const = 0;

  // Completes when no input is queued, or none can be sent any more, or on `stop`.
  [[nodiscard]] virtual Task<> await_input_taken(std::stop_token stop) = 0;

  // For a command, before any event: its id in the sandbox, or 0 if it could not be executed. Throws Refused.
  [[nodiscard]] virtual Task<int> await_pid() = 0;

  // A process whose output is not collected is held back, so memory stays bounded.
  [[nodiscard]] virtual Task<ProcessEvent> next_event() = 0;
};

struct Folders {
  std::string work;
  std::string payload;  // Of the guest and its runners.
};

// Everything that comes out of a sandbox is untrusted. `destroy` must complete before it is dropped.
class Sandbox {
 public:
  virtual ~Sandbox() = default;

  // A spec that has files must outlive its process, which sends them a piece at a time.
  [[nodiscard]] virtual std::unique_ptr<Process> start(const ProcessSpec& spec) = 0;

  // The file's bytes, or why not. A relative path begins at the working folder.
  [[nodiscard]] virtual Task<tl::expected<std::string, std::string>> read_file(std::string path,
                                                                               std::size_t most_bytes) = 0;

  [[nodiscard]] virtual std::shared_ptr<Files> files() = 0;

  // Nothing if they are where the template and the guest's layout have them.
  [[nodiscard]] virtual std::optional<Folders> moved_folders() const { return std::nullopt; }

  // Stops every process where it is, or lets them go on. Throws Refused.
  [[nodiscard]] virtual Task<> set_frozen(bool is_frozen) = 0;

  // How many processes were killed for want of memory. Seen from outside, so a program cannot fake it.
  // If one `is_suspected`, a backend that learns of it late waits a moment.
  [[nodiscard]] virtual Task<int> out_of_memory_kills(bool is_suspected) = 0;

  // Whether its backend ended it because its work folder was far over the template's limits.
  [[nodiscard]] virtual bool was_killed_for_disk() const { return false; }

  // What it took of the host's memory when it became ready.
  [[nodiscard]] virtual std::int64_t idle_bytes() const = 0;

  // Null if the sandbox cannot be measured from outside.
  [[nodiscard]] virtual std::shared_ptr<UsageMonitor> make_monitor() { return nullptr; }

  // Called once, and never from within this call, when the sandbox has ended for any reason.
  virtual void on_lost(std::function<void()> lost) = 0;

  // Called for each connection that its network rules refuse.
  virtual void on_denial(const std::function<void(Denial)>& /*denied*/) {}

  // Ends every process. Operations under way report the sandbox as lost.
  virtual void kill() = 0;

  // Kills it, and completes when nothing of it is left.
  [[nodiscard]] virtual Task<> destroy() = 0;
};

struct StartFailure {
  std::string cause;
  bool is_unavailable = false;  // The template cannot run here until something is installed or changed.
  bool is_deferred = false;     // A limit or the budget said "not now", which is no sign of ill health.
  std::string waiting_for;      // If it was stopped: what had yet to happen.
};

template <typename T>
using OrStartFailure = tl::expected<T, StartFailure>;

// Where sandboxes come from. A template outlives the calls that are given it, and `stop` makes a call fail promptly.
class Backend {
 public:
  virtual ~Backend() = default;

  // Why the template cannot run here, as far as that shows without starting anything.
  [[nodiscard]] virtual std::optional<std::string> find_obstacle(const Template& spec) const = 0;

  // Readies what all of a template's sandboxes share. Immediate when that has been done.
  [[nodiscard]] virtual Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) = 0;

  // A failed start leaves nothing behind.
  [[nodiscard]] virtual Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                                             std::stop_token stop) = 0;

  // Lets go of what was provisioned for this template. Its sandboxes live on. No later call is given the old template.
  virtual void retire(const Template& spec) = 0;

  // Releases what was provisioned, once every sandbox has been dropped.
  [[nodiscard]] virtual Task<> unprovision() = 0;
};

}  // namespace sandfleet
