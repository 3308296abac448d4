#pragma once

#include <set>
#include <unordered_map>

#include "core/caller.hpp"
#include "services/sandboxes/ended_sandboxes.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"
#include "services/sandboxes/settings.hpp"
#include "store/ledger.hpp"

namespace sandfleet {

struct SandboxQuery {
  std::map<std::string, std::string> labels;
  std::optional<bool> is_paused;
  std::optional<std::string> template_name;
  WallTime started_from;
  bool is_oldest_first = false;
  std::optional<std::int64_t> after;  // The last page's `next`.
  std::size_t limit = 100;
};

struct ForkRequest {
  static constexpr int kMost = 100;

  int count = 1;
  MemoryWish memory = MemoryWish::if_possible;
  std::optional<Duration> time_to_live;       // Otherwise the one that the source was created with.
  std::map<std::string, std::string> labels;  // If not empty, in place of the source's.
  std::string key_prefix;                     // If set, each fork has an idempotency key that begins with this.
};

// What a fork as a whole says of its processes: they are kept only if every sandbox has them.
[[nodiscard]] KeptMemory least_restored(const std::vector<std::shared_ptr<LongLivedSandbox>>& forks);

struct SandboxPage {
  std::vector<std::shared_ptr<LongLivedSandbox>> sandboxes;
  std::optional<std::int64_t> next;
};

// Creates long-lived sandboxes, and finds them again for later requests. It keeps each until the sandbox ends, and then
// remembers why. Whether there is room for one is the scheduler's to say. The daemon owns the service for its whole
// life. Its calls throw Refused.
class SandboxService {
 public:
  // Each sandbox's id has `daemon_name` in it, so that a load balancer can route by the id.
  SandboxService(SandboxSurroundings with, std::string daemon_name, LeaseSettings settings)
      : with_(std::move(with)),
        daemon_name_(std::move(daemon_name)),
        settings_(std::move(settings)),
        check_(with_.clock.make_alarm([this] { check_clock_and_budgets(); })) {}

  // Takes over the sandboxes of earlier daemons, before the event loop has run anything for the scheduler. `balance` is
  // from a ledger that was opened with their leases among its Survivors. `saved` has the ids of those whose files the
  // worker has listed.
  void adopt(std::vector<SandboxRecord> records, const OpeningBalance& balance, const std::set<std::string>& saved);

  // The settings apply to sandboxes that are created from now on.
  void reload(LeaseSettings settings) { settings_ = std::move(settings); }

  // Completes only once the sandbox is in the ledger and has its record. If the tenant has a live sandbox with the same
  // idempotency key, that one is returned. A sandbox from a snapshot has the snapshot's template, and those of its
  // variables that `options` does not set.
  [[nodiscard]] Task<std::shared_ptr<LongLivedSandbox>> create(SandboxOptions options, std::stop_token cancel,
                                                               SnapshotStart from);

  // Makes `count` sandboxes from the present state of `source`, or none. They have its tenant and options.
  [[nodiscard]] Task<std::vector<std::shared_ptr<LongLivedSandbox>>> fork(std::shared_ptr<LongLivedSandbox> source,
                                                                          ForkRequest request, std::stop_token cancel);

  // Another tenant's sandbox is refused as if it did not exist.
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> find(const std::string& id, const Caller& caller) const;

  // For a request that has the sandbox's own token in place of a key, which the caller must then check. Why a sandbox
  // ended is told only if `is_owner` accepts its secret.
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> find_any(
      const std::string& id, const std::function<bool(const std::string&)>& is_owner) const;

  // Null if the tenant has no live sandbox with that idempotency key.
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> find_by_key(const std::string& tenant,
                                                              const std::string& idempotency_key) const;

  [[nodiscard]] std::vector<std::shared_ptr<LongLivedSandbox>> find_by_key_prefix(const std::string& tenant,
                                                                                  std::string_view prefix) const;

  // How the tenant's last sandbox with that idempotency key ended, if that is remembered.
  [[nodiscard]] std::optional<Ending> ending_by_key(const std::string& tenant,
                                                    const std::string& idempotency_key) const;

  [[nodiscard]] SandboxPage list(const SandboxQuery& query, const Caller& caller) const;
  [[nodiscard]] std::size_t count() const { return by_id_.size(); }

  [[nodiscard]] const std::map<std::string, std::string>& aliases() const { return settings_.aliases; }
  [[nodiscard]] std::string resolve_alias(const std::string& template_name) const;

  [[nodiscard]] Duration usual_time_to_live() const {
    return std::min(SandboxOptions().time_to_live, settings_.longest_life);
  }
  void check_time_to_live(Duration time) const;

  // For a daemon that is stopping. No more sandboxes are created.
  void depart(Departure how);

 private:
  Task<std::shared_ptr<LongLivedSandbox>> create_anew(SandboxOptions options, std::stop_token cancel,
                                                      SnapshotStart from);
  [[nodiscard]] SandboxRecord new_record(const Lease& lease, SandboxOptions options, const Snapshot* from);
  [[nodiscard]] std::shared_ptr<LongLivedSandbox> make_sandbox(SandboxRecord record);
  void add(std::shared_ptr<LongLivedSandbox> sandbox);
  void note_end(std::int64_t number);
  [[noreturn]] void refuse_as_absent(const std::string& id, const EndedSandbox* ended) const;
  void check_saved_count(const std::string& tenant) const;
  void check_clock_and_budgets();

  SandboxSurroundings with_;
  std::string daemon_name_;
  LeaseSettings settings_;
  std::unique_ptr<Alarm> check_;
  std::int64_t last_number_ = 0;
  std::map<std::int64_t, std::shared_ptr<LongLivedSandbox>> by_number_;
  std::unordered_map<std::string, std::int64_t> by_id_;
  using TenantAndKey = std::pair<std::string, std::string>;  // The key is an idempotency key.
  std::map<TenantAndKey, std::int64_t> by_key_;
  std::set<TenantAndKey> being_created_;
  Condition created_;
  EndedSandboxes ended_;
  WallTime serving_since_ = with_.clock.wall_time();
  bool has_departed_ = false;
};

}  // namespace sandfleet
