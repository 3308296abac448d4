#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "backends/volume_disks.hpp"
#include "core/caller.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/settings.hpp"
#include "store/ledger.hpp"

namespace sandfleet {

// A volume as the daemon knows it. The VolumeStore shares it with the sandboxes and requests that use it.
struct Volume {
  VolumeRecord record;
  int mounts = 0;         // In sandboxes that have not ended: running, paused, saved or being created.
  int file_requests = 0;  // Under way.
};

struct VolumePage {
  std::vector<std::shared_ptr<const Volume>> volumes;  // The newest first.
  std::optional<std::int64_t> next;
};

// Keeps the volumes that clients have created, until they delete them. It holds tenants to their quotas, and charges
// for each volume's files in the ledger. The daemon owns the store for its whole life. Its calls throw Refused.
class VolumeStore {
 public:
  // Keeps volumes from being deleted, for as long as it exists.
  using Mounted = std::shared_ptr<void>;

  // `daemon_name` is as in SandboxService.
  VolumeStore(SandboxSurroundings with, Meter& meter, VolumeDisks& disks, std::string daemon_name,
              VolumeSettings settings);

  // Takes over the volumes of earlier daemons. `balance` is from a ledger that has their rows among its Survivors.
  void adopt(std::vector<VolumeRecord> records, const OpeningBalance& balance);
  void reload(VolumeSettings settings);
  // For a daemon that is stopping. From now on nothing is changed.
  void depart() { has_departed_ = true; }

  // Completes when the volume would survive a power cut.
  [[nodiscard]] Task<std::shared_ptr<const Volume>> create(std::string tenant, std::string name,
                                                           std::optional<std::int64_t> size_bytes);
  // Refuses a volume that a sandbox has mounted. Completes when no later daemon would bring the volume back.
  [[nodiscard]] Task<> remove(std::string id, Caller caller);

  // `id` may be the name of one of the caller's own tenant's. Another tenant's volume is refused as if it did not
  // exist.
  [[nodiscard]] std::shared_ptr<const Volume> find(const std::string& id, const Caller& caller) const {
    return require(id, caller);
  }
  // For a request that has the volume's own token in place of a key, which the caller must then check. May be null.
  [[nodiscard]] std::shared_ptr<const Volume> find_any(const std::string& id) const;
  // `after` is the last page's `next`.
  [[nodiscard]] VolumePage list(const Caller& caller, std::optional<std::int64_t> after, std::size_t limit) const;
  // As `find`, with the volume's `used_bytes` up to date if the worker can tell.
  [[nodiscard]] Task<std::shared_ptr<const Volume>> find_measured(std::string id, Caller caller);

  // As VolumeDisks::open.
  [[nodiscard]] Task<std::shared_ptr<Files>> open_files(std::string id, Caller caller);

  // For a new sandbox of that tenant and template: checks `mounts`, and gives each its volume's id and name.
  void resolve(std::vector<VolumeMount>& mounts, const std::string& tenant, const Template& spec) const;
  [[nodiscard]] Mounted note_mounted(const std::vector<VolumeMount>& mounts);
  // Where a sandbox with volumes must run.
  [[nodiscard]] std::string_view backend() const { return disks_.backend(); }

 private:
  // A tenant's volumes, with those that are being created.
  struct Tenant {
    std::map<std::string, std::string> ids_by_name;
    std::int64_t size_bytes = 0;
  };

  [[nodiscard]] std::shared_ptr<Volume> require(const std::string& id, const Caller& caller) const;
  void check_not_departed() const;
  void check_quota(const VolumeRecord& record);
  void count_in_quota(const VolumeRecord& record);
  void release_quota(const VolumeRecord& record);
  [[nodiscard]] double usd_per_second(const VolumeRecord& record) const;
  void open_in_ledger(VolumeRecord& record);
  void follow_rate(const VolumeRecord& record);
  void add(std::shared_ptr<Volume> volume);
  [[nodiscard]] Task<> end(std::shared_ptr<Volume> volume);
  void note_use(Volume& volume);
  [[nodiscard]] Task<> measure(std::shared_ptr<Volume> volume);
  [[nodiscard]] Task<> measure_changed();

  SandboxSurroundings with_;
  Meter& meter_;
  VolumeDisks& disks_;
  std::string daemon_name_;
  VolumeSettings settings_;
  std::int64_t last_number_ = 0;
  std::map<std::int64_t, std::shared_ptr<Volume>> by_number_;
  std::unordered_map<std::string, std::shared_ptr<Volume>> by_id_;
  std::map<std::string, Tenant> tenants_;
  std::set<std::string> to_measure_;  // By id.
  std::unique_ptr<Alarm> next_measurement_;
  bool is_measurement_due_ = false;
  bool has_departed_ = false;
};

}  // namespace sandfleet
