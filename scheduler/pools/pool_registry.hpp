#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "scheduler/pools/dormancy.hpp"
#include "scheduler/pools/snapshot_source.hpp"

namespace sandfleet {

// A message that lists templates names at most this many, as there can be thousands.
inline constexpr std::size_t kMostTemplatesNamed = 20;

// A template, with its pool on each of its backends.
struct TemplatePools {
  std::shared_ptr<const Template> spec;
  std::vector<Pool*> pools;  // In the order of the template's backends. Empty once a reload has removed it.

  [[nodiscard]] bool has_choice() const { return pools.size() > 1; }
  // Null if the template does not have that backend.
  [[nodiscard]] Pool* on(std::string_view backend) const {
    const auto found = std::ranges::find_if(pools, [&](const Pool* pool) { return pool->spec->backend == backend; });
    return found == pools.end() ? nullptr : *found;
  }
};

// What the pools' sizers have learned of the traffic: by backend, then by template.
using LearnedByPools = std::map<std::string, std::map<std::string, Learned>>;

// The templates and their pools, kept in step with the config. The scheduler owns it. No Pool or TemplatePools of a
// template is ever deleted or moved, so pointers to them stay valid across reloads. Those of a snapshot stay valid
// until `forget_snapshot`.
class PoolRegistry {
 public:
  PoolRegistry(std::deque<SiteState>& sites, Fleet& fleet, Starter& starter)
      : sites_(sites), fleet_(fleet), starter_(starter), dormancy_(sites, starter) {}

  // Makes these the templates. Pools that are new begin with what is `learned`. Pools whose template is changed or gone
  // have their sandboxes replaced or stopped, a few at a time.
  void set_templates(const std::vector<Template>& templates, const LearnedByPools& learned, WallTime now);

  [[nodiscard]] std::deque<SiteState>& sites() const { return sites_; }
  [[nodiscard]] Dormancy& dormancy() { return dormancy_; }

  // These two can have thousands of entries. What happens for each run or each second uses the sites' `active_pools`.
  [[nodiscard]] const std::deque<Pool>& pools() const { return pools_; }
  [[nodiscard]] const std::vector<const TemplatePools*>& templates() const { return templates_; }

  // The templates that have more than one backend. Their pools are always active.
  [[nodiscard]] const std::vector<const TemplatePools*>& templates_with_choice() const { return with_choice_; }
  [[nodiscard]] bool has_any_choice() const { return !with_choice_.empty(); }

  [[nodiscard]] OrRefusal<const TemplatePools*> find(std::string_view template_name) const;

  // Makes the snapshot's pool at its first use. A snapshot has one pool for sandboxes with its processes, and another
  // for those without.
  [[nodiscard]] OrRefusal<const TemplatePools*> find(const std::shared_ptr<const SnapshotSource>& snapshot,
                                                     WallTime now);
  [[nodiscard]] int ready_from_snapshot(const std::string& name) const;
  // Stops the snapshot's ready sandboxes. No request may be waiting for one.
  void forget_snapshot(const std::string& name, WallTime now);
  // Deletes the pools of forgotten snapshots, once they are empty. Never call it during a dispatch.
  void delete_forgotten_pools();

  // Null if no site has that backend.
  [[nodiscard]] SiteState* find_site(std::string_view backend) const;
  // The pool in which an adopted sandbox counts. If the config no longer has it, it is added as a removed pool.
  [[nodiscard]] Pool& pool_for_adopted(const Template& spec, WallTime now);

  // Why the template could run on none of its backends, if so. Throws std::out_of_range if no site has one of them.
  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const;

  [[nodiscard]] LearnedByPools learned() const;

  // For the end of a drain. No sandbox or base starts from now on, and each base ends with its last sandbox.
  void abandon_starts();

  // Whether no sandbox, base or provision is left.
  [[nodiscard]] bool is_empty() const;

 private:
  struct SnapshotPool {
    std::shared_ptr<const SnapshotSource> source;
    std::unique_ptr<Pool> pool;
    TemplatePools pools;
  };

  // The pools of snapshots: snapshot_pools.cpp.
  [[nodiscard]] OrRefusal<Pool*> home_of(const SnapshotSource& source) const;
  void follow_template(SnapshotPool& entry, WallTime now);

  [[nodiscard]] SiteState& site_of(std::string_view backend) const;
  [[nodiscard]] Pool* find_pool(const Template& spec);
  [[nodiscard]] std::string list_of_names() const;
  Pool& add_pool(std::shared_ptr<const Template> spec);
  Pool& add_or_update_pool(std::shared_ptr<const Template> spec, const LearnedByPools& learned, WallTime now);
  void update_pool(Pool& pool, std::shared_ptr<const Template> spec, WallTime now);
  void outdate(Pool& pool, WallTime now);
  void provision_anew(Pool& pool);

  std::deque<SiteState>& sites_;
  Fleet& fleet_;
  Starter& starter_;
  Dormancy dormancy_;
  std::deque<Pool> pools_;
  std::map<std::pair<std::string, std::string>, Pool*> pools_by_template_and_backend_;
  std::map<std::string, TemplatePools, std::less<>> templates_by_name_;  // Also those that a reload has removed.
  std::vector<const TemplatePools*> templates_;                          // In the config's order.
  std::vector<const TemplatePools*> with_choice_;
  std::map<std::pair<std::string, bool>, SnapshotPool> snapshots_;  // By name, and whether processes are restored.
  std::vector<std::unique_ptr<Pool>> forgotten_;
};

}  // namespace sandfleet
