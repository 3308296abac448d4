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
#include <vector>

#include "async/byte_stream.hpp"
#include "async/task.hpp"
#include "backends/files.hpp"
#include "backends/usage_monitor.hpp"
#include "core/outcome.hpp"
#include "core/process.hpp"
#include "core/sandbox.hpp"
#include "core/sandbox_network.hpp"
#include "core/snapshot.hpp"
#include "core/template.hpp"
#include "core/unseen_end.hpp"
#include "core/volume.hpp"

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
  // Leaves the guest a text for the next daemon, in place of any earlier one. Only a process with a note is adopted.
  virtual void set_note(std::string_view /*note*/) {}

  [[nodiscard]] virtual std::size_t queued_input_bytes() const = 0;

  // Completes when the queued input has been sent, when the process can take no more, or on `stop`.
  [[nodiscard]] virtual Task<> await_input_taken(std::stop_token stop) = 0;

  // For a command only, and before the first `next_event`. Returns the pid inside the sandbox, or 0 if the program
  // could not be executed. Throws Refused.
  [[nodiscard]] virtual Task<int> await_pid() = 0;

  // Output is flow-controlled: a process whose events are not collected blocks, so memory stays bounded.
  [[nodiscard]] virtual Task<ProcessEvent> next_event() = 0;
};

// A process that an earlier daemon started, and that may have ended since. Its events begin with the output that the
// guest has kept. The guest reported all of this, so none of it can be trusted.
struct AdoptedProcess {
  std::unique_ptr<Process> process;
  int pid = 0;
  std::string note;
  std::int64_t dropped_bytes = 0;  // Of output, before the first event.
  bool is_input_closed = false;
  bool has_exited = false;  // If so, its exit follows the kept output without delay.
};

struct KeepRequest {
  std::string name;        // Letters and digits, unique for ever. The sandbox's files are saved under this name.
  Duration longest_gap{};  // How long the sandbox runs on while there is no daemon.
  // Whether the work folder is replaced by the files that are saved under `name`. A sandbox that started from a
  // snapshot replaces those files instead.
  bool restores_files = false;
  std::vector<VolumeMount> volumes;  // Only for the backend that has the VolumeDisks.
};

struct Kept {
  std::string handle;  // What Backend::adopt needs to find the sandbox. It may hold secrets.
  // Whether the sandbox just ends after the longest gap. Otherwise its backend tells the next daemon of its end.
  bool ends_unseen = true;
};

// Paths inside a sandbox.
struct Folders {
  std::string work;
  std::string payload;  // Holds the guest and its runners.
};

// Moves a kept sandbox's processes to the disk and back. A *checkpointed* sandbox takes no memory, and answers nothing
// until it is woken. The sandbox owns this object. Its calls throw Refused.
class Checkpoints {
 public:
  virtual ~Checkpoints() = default;

  // About what the processes will take when they are woken. 0 unless the sandbox is checkpointed.
  [[nodiscard]] virtual std::int64_t checkpoint_bytes() const = 0;
  [[nodiscard]] bool is_checkpointed() const { return checkpoint_bytes() > 0; }
  // What the sandbox may hold beyond its limit, because restored processes share no memory with a zygote.
  [[nodiscard]] virtual std::int64_t unshared_bytes() const = 0;

  // Whether `checkpoint` has a chance. A sandbox that cannot be saved may still have been restored.
  [[nodiscard]] virtual bool can_checkpoint() const { return true; }
  // The sandbox must not be frozen. After a failure it runs on. Ends any watch on its memory.
  [[nodiscard]] virtual Task<> checkpoint() = 0;
  // After a failure the sandbox is lost, and its saved files still have the checkpoint.
  [[nodiscard]] virtual Task<> wake() = 0;
};

[[nodiscard]] inline Refused no_usage() { return {RefusalCode::unsupported, "metrics need the backend local"}; }

[[nodiscard]] inline Refused no_resizing() {
  return {RefusalCode::unsupported, "cpu, memory_mib and disk_mib: a size of its own needs the backend local"};
}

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

  // Any user but the template's needs `has_root`.
  [[nodiscard]] virtual std::shared_ptr<Files> files(const FileUser& user) = 0;

  // Connects to a server on the sandbox's loopback. Returns null if none listens on that port, or on `stop`. The
  // connection may outlive the sandbox.
  [[nodiscard]] virtual Task<std::unique_ptr<ByteStream>> connect(int /*port*/, std::stop_token /*stop*/) {
    co_return nullptr;
  }

  // Returns nothing if the folders are where the template and guest/layout.hpp put them.
  [[nodiscard]] virtual std::optional<Folders> moved_folders() const { return std::nullopt; }

  // Pauses or resumes every process. Throws Refused.
  [[nodiscard]] virtual Task<> set_frozen(bool is_frozen) = 0;

  // How many processes the OOM killer has ended. Where the backend can, it counts from outside, so that a program
  // cannot fake the number. Pass `is_suspected` if a kill is likely: a backend that learns of kills late then waits a
  // moment, or asks the guest.
  [[nodiscard]] virtual Task<int> out_of_memory_kills(bool is_suspected) = 0;

  [[nodiscard]] virtual bool has_disk() const { return false; }
  // Whether the sandbox has a writable root, and a root user.
  [[nodiscard]] virtual bool has_root() const { return false; }

  // The memory that the sandbox took when it became ready.
  [[nodiscard]] virtual std::int64_t idle_bytes() const = 0;

  // For a sandbox that started from a snapshot: whether it has the snapshot's processes. They stand still until `keep`,
  // and `adopt_processes` must follow that.
  [[nodiscard]] virtual KeptMemory restored() const { return {}; }
  // Null if the host can neither save nor restore the sandbox's processes.
  [[nodiscard]] virtual Checkpoints* checkpoints() { return nullptr; }

  // Null if the sandbox cannot be measured from outside.
  [[nodiscard]] virtual std::shared_ptr<UsageMonitor> make_monitor() { return nullptr; }

  // Sets its cpu, memory and disk, to at most those that it started with. Throws Refused, with nothing changed, if the
  // backend cannot, or if the sandbox holds more memory than that.
  [[nodiscard]] virtual Task<> resize(const Limits& /*limits*/) { throw no_resizing(); }

  // Measured from outside. Throws Refused if the backend cannot.
  [[nodiscard]] virtual Task<SandboxUsage> usage() { throw no_usage(); }

  // `lost` is called once, when the sandbox has ended for any reason, and never from within this call.
  virtual void on_lost(std::function<void()> lost) = 0;

  // `denied` is called for each connection that the sandbox's network rules refuse.
  virtual void on_denial(const std::function<void(Denial)>& /*denied*/) {}
  // These two have an effect only if the template `has_proxy`, and take it at once.
  virtual void use_credentials(const CredentialSource& /*source*/) {}
  virtual void set_network(const NetworkFilter& /*filter*/, const Credentials& /*own*/, const SocksProxy& /*proxy*/) {}

  // Makes the sandbox outlive the daemon. Call it before the first process of a client. Throws Refused.
  [[nodiscard]] virtual Task<Kept> keep(KeepRequest request) = 0;
  // Where the backend has SavedFiles: brings those of a kept, frozen sandbox up to date. Throws Refused.
  [[nodiscard]] virtual Task<> save_files() { co_return; }
  // Closes the channel of a kept sandbox, and leaves it running for the next daemon. From now on operations report the
  // sandbox as lost, `kill` does nothing, and `destroy` frees only what the daemon holds.
  virtual void let_go() = 0;
  // For a sandbox from Backend::adopt: whether the backend has found it alive, even if frozen. A backend that learns
  // that only from the guest says no.
  [[nodiscard]] virtual Task<bool> await_found() { co_return false; }
  // For a sandbox from Backend::adopt, once, before any other process starts. A frozen guest answers only after its
  // thaw. Returns none if the sandbox is lost.
  [[nodiscard]] virtual Task<std::vector<AdoptedProcess>> adopt_processes() = 0;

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

// The files of kept sandboxes and of snapshots, at a backend that holds them beyond the end of their processes. The
// backend owns this object.
class SavedFiles {
 public:
  virtual ~SavedFiles() = default;

  // Whether files may be left under that name, once any sandbox that has them is gone. True if that cannot be learned.
  [[nodiscard]] virtual Task<bool> exist(std::string name) = 0;
  // Deletes them in the background, also those of a sandbox that has yet to be destroyed.
  virtual void discard(const std::string& name) = 0;

  // Saves a copy of the files as they are now, whether a sandbox runs on them or not. Throws Refused.
  [[nodiscard]] virtual Task<KeptMemory> snapshot(std::string name, SnapshotOrder order) = 0;
  // The bytes of disk that each of those names takes beyond the ones before it. Throws Refused.
  [[nodiscard]] virtual Task<std::vector<std::int64_t>> measure(std::vector<std::string> names) = 0;
};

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

  // Takes over a sandbox that an earlier daemon kept, or returns null if it is known to be gone. The sandbox connects
  // in the background, and is reported lost if that fails. All adoptions come before the event loop runs anything else
  // for the backend, which then removes the sandboxes that nobody adopted.
  [[nodiscard]] virtual std::unique_ptr<Sandbox> adopt(SandboxId /*id*/, const Template& /*spec*/,
                                                       const std::string& /*handle*/, bool /*is_frozen*/) {
    return nullptr;
  }
  // For an adopted sandbox, after its `destroy`: when it ended, if that was before the daemon could reach it. The time
  // may be kNoTrace or kNoAnswer. Each end is given only once.
  [[nodiscard]] virtual std::optional<WallTime> take_unseen_end(SandboxId /*id*/) { return std::nullopt; }
  // The memory that is in use for no sandbox of this daemon's own, such as that of an earlier daemon's bases.
  [[nodiscard]] virtual std::int64_t inherited_bytes() const { return 0; }
  // Whether the backend has a *brake*: when many watched sandboxes grow at one time, it stops all but a few by itself.
  [[nodiscard]] virtual bool has_brake(const Template& /*spec*/) const { return false; }
  // Null if a sandbox's files end with it.
  [[nodiscard]] virtual SavedFiles* saved_files(const Template& /*spec*/) { return nullptr; }

  // Releases what was provisioned for this template. Its sandboxes keep running. No later call is given this template.
  virtual void retire(const Template& spec) = 0;

  // Releases everything that was provisioned. Call it at shutdown, after every sandbox has been dropped.
  [[nodiscard]] virtual Task<> unprovision() = 0;
};

}  // namespace sandfleet
