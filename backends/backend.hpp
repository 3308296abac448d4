// The interfaces between the scheduler and whatever makes sandboxes. A Backend starts a Sandbox, and a Sandbox starts a
// Process. Each subfolder but channel/ implements one source of sandboxes. channel/ has what they share: the daemon's
// end of the conversation with a guest.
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

// The daemon's handle on one process in a sandbox. The caller of Sandbox::start owns it. Destroying the handle does not
// kill the process.
class Process {
 public:
  virtual ~Process() = default;

  // Queues `bytes`, which are sent as fast as the process reads them.
  virtual void write_input(std::string_view bytes) = 0;
  virtual void close_input() = 0;
  virtual void signal(int number) = 0;
  virtual void resize(TerminalSize size) = 0;

  [[nodiscard]] virtual std::size_t queued_input_bytes() const = 0;

  // Completes when the queued input has been sent, when the process can take no more, or on `stop`.
  [[nodiscard]] virtual Task<> await_input_taken(std::stop_token stop) = 0;

  // For a command only, and before the first `next_event`. Returns the pid inside the sandbox, or 0 if the program
  // could not be executed. Throws Refused.
  [[nodiscard]] virtual Task<int> await_pid() = 0;

  // Output is flow-controlled: a process whose events are not collected blocks, so memory stays bounded.
  [[nodiscard]] virtual Task<ProcessEvent> next_event() = 0;
};

// Paths inside a sandbox.
struct Folders {
  std::string work;
  std::string payload;  // Holds the guest and its runners.
};

// One running sandbox, on any backend. Everything that comes out of it is untrusted. The scheduler owns it from
// Backend::start on, and must await `destroy` before dropping it.
class Sandbox {
 public:
  virtual ~Sandbox() = default;

  // If `spec` has files, it must outlive the process, which sends the files a piece at a time without copying them.
  [[nodiscard]] virtual std::unique_ptr<Process> start(const ProcessSpec& spec) = 0;

  // Returns the file's bytes, or why they cannot be read. A relative path begins at the work folder.
  [[nodiscard]] virtual Task<tl::expected<std::string, std::string>> read_file(std::string path,
                                                                               std::size_t most_bytes) = 0;

  [[nodiscard]] virtual std::shared_ptr<Files> files() = 0;

  // Returns nothing if the folders are where the template and guest/layout.hpp put them.
  [[nodiscard]] virtual std::optional<Folders> moved_folders() const { return std::nullopt; }

  // Pauses or resumes every process. Throws Refused.
  [[nodiscard]] virtual Task<> set_frozen(bool is_frozen) = 0;

  // How many processes the OOM killer has ended. Where the backend can, it counts from outside, so that a program
  // cannot fake the number. Pass `is_suspected` if a kill is likely: a backend that learns of kills late then waits a
  // moment, or asks the guest.
  [[nodiscard]] virtual Task<int> out_of_memory_kills(bool is_suspected) = 0;

  // Whether the backend ended the sandbox because its work folder was far over the template's limits.
  [[nodiscard]] virtual bool was_killed_for_disk() const { return false; }

  // The memory that the sandbox took when it became ready.
  [[nodiscard]] virtual std::int64_t idle_bytes() const = 0;

  // Null if the sandbox cannot be measured from outside.
  [[nodiscard]] virtual std::shared_ptr<UsageMonitor> make_monitor() { return nullptr; }

  // `lost` is called once, when the sandbox has ended for any reason, and never from within this call.
  virtual void on_lost(std::function<void()> lost) = 0;

  // `denied` is called for each connection that the sandbox's network rules refuse.
  virtual void on_denial(const std::function<void(Denial)>& /*denied*/) {}

  // Ends every process. Operations under way report the sandbox as lost.
  virtual void kill() = 0;

  // Kills the sandbox, and completes when all of its resources have been freed.
  [[nodiscard]] virtual Task<> destroy() = 0;
};

struct StartFailure {
  std::string cause;
  bool is_unavailable = false;  // The template cannot run here until something is installed or changed.
  bool is_deferred = false;     // A limit or the budget said "not now". The backend is still healthy.
  std::string waiting_for;      // If the start was cancelled: what it was still waiting for.
};

template <typename T>
using OrStartFailure = tl::expected<T, StartFailure>;

// Makes sandboxes of one kind, such as local ones or Docker containers. A backend is made when the daemon starts, and
// must outlive its sandboxes. The caller keeps `spec` alive for the length of each call. A request on `stop` makes a
// call fail promptly.
class Backend {
 public:
  virtual ~Backend() = default;

  // Returns why the template cannot run on this backend, as far as that is known without starting anything.
  [[nodiscard]] virtual std::optional<std::string> find_obstacle(const Template& spec) const = 0;

  // Prepares what all of a template's sandboxes share, such as an image. Returns at once if that has been done.
  [[nodiscard]] virtual Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) = 0;

  // Completes when the sandbox is ready for a process. A failed start leaves nothing behind.
  [[nodiscard]] virtual Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                                             std::stop_token stop) = 0;

  // Releases what was provisioned for this template. Its sandboxes keep running. No later call is given this template.
  virtual void retire(const Template& spec) = 0;

  // Releases everything that was provisioned. Call it at shutdown, after every sandbox has been dropped.
  [[nodiscard]] virtual Task<> unprovision() = 0;
};

}  // namespace sandfleet
