#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "async/clock.hpp"
#include "async/thread_pool.hpp"
#include "backends/local/worker_connection.hpp"
#include "worker/protocol/settings.hpp"

namespace sandfleet {

// What a worker held when the daemon connected.
struct WorkerInventory {
  struct Running {
    std::string name;
    std::int64_t base = 0;
    std::int64_t base_bytes = 0;
    std::int64_t checkpoint_bytes = 0;
    std::int64_t unshared_bytes = 0;
    bool has_volumes = false;
  };

  std::map<SandboxId, Running> running;
  std::set<std::string> saved;         // The names of saved files, with those of running sandboxes.
  std::map<SandboxId, WallTime> ends;  // Of sandboxes whose end the ledger may lack.
};

// What a worker can do on its host.
struct WorkerAbilities {
  std::optional<std::string> failure;  // Why it can make no sandbox at all.
  std::string why_no_disks;            // Empty if it has disks.
  std::string why_no_root_user;        // Empty if it can give writable roots and images.
  std::vector<std::string> lacks;      // What else its sandboxes lack, each with the remedy.
};

// The sockets in which clients have waited since the last daemon.
struct HeldSockets {
  UniqueFd listener;
  std::vector<UniqueFd> connections;
};

// The daemon's link to the worker of its data folder. It starts a worker if there is none, has one from another build
// replaced if that holds no sandbox, and goes on to the next worker when one dies. The daemon owns the link for its
// whole life.
class WorkerLink {
 public:
  struct Options {
    std::string data_folder;
    std::string listen_address;
    WorkerSettings settings;
    bool starts_worker = true;  // Otherwise the link waits for a service manager to start it.
  };

  WorkerLink(Executor executor, Clock& clock, Options options)
      : executor_(std::move(executor)), clock_(clock), options_(std::move(options)) {}

  // Makes the first connection, or throws the cause.
  [[nodiscard]] Task<HeldSockets> open();
  // Ends the link. With `stops_worker`, completes once the worker has saved its sandboxes and exited.
  [[nodiscard]] Task<> close(bool stops_worker);

  [[nodiscard]] const WorkerSettings& settings() const { return options_.settings; }
  [[nodiscard]] const WorkerInventory& inventory() const { return inventory_; }  // As of `open`.
  [[nodiscard]] const WorkerAbilities& abilities() const { return abilities_; }
  void note_failure(std::string cause) { abilities_.failure = std::move(cause); }
  void note_lack(const std::string& lack) {
    if (!lack.empty() && std::ranges::count(abilities_.lacks, lack) == 0) abilities_.lacks.push_back(lack);
  }
  // The last connection, which is not open while there is no worker.
  [[nodiscard]] const std::shared_ptr<WorkerConnection>& connection() const { return connection_; }
  // Waits until the connection is open, the link has ended, or `stop`.
  [[nodiscard]] Task<> await_worker(std::stop_token stop);

  // Has this and every later worker hold a copy of the listening socket.
  void share_listener(int listener);
  // Leaves a client's idle connection for the next daemon.
  void leave_connection(UniqueFd connection);
  // Sends `discard_files` to this worker, and to later ones until one has answered.
  void discard_files(const std::string& name);
  // For a sandbox in `inventory` that is not adopted. Its files stay.
  void remove_sandbox(SandboxId id);
  void forget_ends_before(WallTime time);

 private:
  struct Greeted {
    std::shared_ptr<WorkerConnection> connection;
    nlohmann::json hello;
    uid_t user = 0;
  };

  [[nodiscard]] Task<Greeted> greet();
  [[nodiscard]] Task<UniqueFd> connect_or_start();
  [[nodiscard]] Task<HeldSockets> take_sockets(WorkerConnection& worker);
  [[nodiscard]] Task<> prepare(Greeted worker);
  [[nodiscard]] Task<> follow_workers();
  [[nodiscard]] Task<> await_discard(std::shared_ptr<WorkerConnection> worker, Task<Message> discarding,
                                     std::string name);
  void send_listener();

  Executor executor_;
  Clock& clock_;
  Options options_;
  std::shared_ptr<WorkerConnection> connection_;
  WorkerInventory inventory_;
  WorkerAbilities abilities_;
  UniqueFd listener_;
  std::set<std::string> undiscarded_;
  std::stop_source closing_;
  bool is_following_ = false;
  Condition changed_;
  ThreadPool starting_thread_{1};
};

}  // namespace sandfleet
