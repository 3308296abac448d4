#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "core/caller.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/settings.hpp"
#include "store/ledger.hpp"

namespace sandfleet {

struct SnapshotQuery {
  std::optional<std::string> sandbox;
  std::optional<std::string> name;
  std::optional<std::int64_t> after;  // The last page's `next`.
  std::size_t limit = 100;
};

struct SnapshotPage {
  std::vector<std::shared_ptr<const Snapshot>> snapshots;  // The newest first.
  std::optional<std::int64_t> next;
};

// Adds the layers of a tenant's image to `counted`, and returns the bytes of those that were not in it.
std::int64_t count_layers(const Template& spec, std::set<std::string>& counted);

// Keeps the snapshots that clients have taken, until they are deleted or expire. It holds tenants to their quotas, and
// charges for each snapshot's disk in the ledger. The daemon owns the store for its whole life. Its calls throw
// Refused.
//
// A template that a tenant has built is stored here too, as a snapshot that does not expire. It is left out of `list`.
//
// Snapshots share blocks and images' layers, so each is charged for those that its tenant's earlier snapshots do not
// have. Measuring that reads the lists of blocks of them all, so it is done in the background, after any change.
class SnapshotStore {
 public:
  // `daemon_name` is as in SandboxService.
  SnapshotStore(SandboxSurroundings with, Meter& meter, std::string daemon_name, SnapshotSettings settings);

  // Takes over the snapshots of earlier daemons. `balance` is from a ledger that has their rows among its Survivors.
  void adopt(std::vector<SnapshotRecord> records, const OpeningBalance& balance);
  void reload(SnapshotSettings settings);
  // For a daemon that is stopping. From now on nothing is changed.
  void depart() { has_departed_ = true; }

  // Completes when the snapshot would survive a power cut.
  [[nodiscard]] Task<std::shared_ptr<const Snapshot>> take(std::shared_ptr<LongLivedSandbox> sandbox, MemoryWish memory,
                                                           std::optional<Duration> time_to_live,
                                                           std::string_view name = {});
  // Completes when the next daemon would know which session the snapshot stands for.
  [[nodiscard]] Task<> assign_to_session(std::string id, std::string session, std::string client);
  [[nodiscard]] std::vector<std::shared_ptr<const Snapshot>> assigned_to_sessions() const;  // The oldest first.
  // Throws if the tenant may have no more. Otherwise returns how many bytes it has left.
  std::int64_t check_quota(const std::string& tenant);
  // Stores a snapshot that has just been taken, with its name, and its expiry unless it is a template. Completes as
  // `take` does.
  [[nodiscard]] Task<> store(std::shared_ptr<Snapshot> snapshot);
  [[nodiscard]] std::string new_id() const { return new_snapshot_id(daemon_name_); }
  [[nodiscard]] Duration longest_life() const { return settings_.longest_life; }

  // The builds of the tenant's templates, or of the one with that name. The newest is first.
  [[nodiscard]] std::vector<std::shared_ptr<const Snapshot>> templates_of(const std::string& tenant,
                                                                          const std::optional<std::string>& name) const;
  // The layers that the tenant's quota counts already.
  [[nodiscard]] std::set<std::string> layers_of(const std::string& tenant) const;
  // Gives a template's build these tags in place of its own, or deletes it if there are none. Await `commit` next.
  void set_tags(const std::string& id, std::set<std::string> tags);
  [[nodiscard]] Task<> commit() const { return with_.records.commit(); }

  // A snapshot or a template that the caller may see, or null. Those of the caller's tenant are also found by name, and
  // its templates by NAME:TAG or NAME:BUILD.
  [[nodiscard]] std::shared_ptr<const Snapshot> look_up(const std::string& id, const Caller& caller) const;
  // As `look_up`, but for snapshots alone, and refuses the request if there is none.
  [[nodiscard]] std::shared_ptr<const Snapshot> find(const std::string& id, const Caller& caller) const;
  [[nodiscard]] SnapshotPage list(const SnapshotQuery& query, const Caller& caller) const;
  // Completes when no later daemon would bring the snapshot back.
  [[nodiscard]] Task<> remove(std::string id, Caller caller);

 private:
  struct Entry {
    std::shared_ptr<Snapshot> snapshot;
    std::unique_ptr<Alarm> expiry;
  };
  struct Tenant {
    std::set<std::int64_t> numbers;
    std::map<std::string, std::set<std::int64_t>> by_name;
    std::int64_t disk_bytes = 0;
    int being_taken = 0;
  };

  void check_not_departed() const;
  [[nodiscard]] double usd_per_second(const SnapshotRecord& record) const;
  void open_in_ledger(SnapshotRecord& record);
  void add(std::shared_ptr<Snapshot> snapshot);
  void end(std::int64_t number, const char* reason);
  void measure_soon(const std::string& tenant);
  Task<> measure_changed();
  Task<> measure(std::string tenant);
  void set_size(SnapshotRecord& record, std::int64_t bytes);

  SandboxSurroundings with_;
  Meter& meter_;
  std::string daemon_name_;
  SnapshotSettings settings_;
  std::int64_t last_number_ = 0;
  std::map<std::int64_t, Entry> by_number_;
  std::unordered_map<std::string, std::int64_t> by_id_;
  std::map<std::string, Tenant> tenants_;
  std::set<std::string> changed_tenants_;
  std::unique_ptr<Alarm> next_measurement_;
  Instant rested_at_;  // No measurement begins before this.
  bool is_measurement_due_ = false;
  bool has_departed_ = false;
};

}  // namespace sandfleet
