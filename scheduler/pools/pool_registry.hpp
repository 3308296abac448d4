#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "scheduler/pools/starter.hpp"

namespace sandfleet {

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

// The templates and their pools, kept in step with the config. The scheduler owns it. No Pool or TemplatePools is
// ever deleted or moved, so pointers to them stay valid across reloads.
class PoolRegistry {
 public:
  PoolRegistry(std::deque<SiteState>& sites, Fleet& fleet, Starter& starter)
      : sites_(sites), fleet_(fleet), starter_(starter) {}

  // Makes these the templates. Pools that are new begin with what is `learned`. Pools whose template is changed or gone
  // have their sandboxes replaced or stopped, a few at a time.
  void set_templates(const std::vector<Template>& templates, const LearnedByPools& learned, WallTime now);

  [[nodiscard]] std::deque<SiteState>& sites() const { return sites_; }
  [[nodiscard]] std::deque<Pool>& pools() { return pools_; }
  [[nodiscard]] const std::deque<Pool>& pools() const { return pools_; }
  [[nodiscard]] const std::deque<TemplatePools>& templates() const { return templates_; }

  [[nodiscard]] OrRefusal<const TemplatePools*> find(std::string_view template_name) const;

  // Null if no site has that backend.
  [[nodiscard]] SiteState* find_site(std::string_view backend) const;
  // The pool in which an adopted sandbox counts. If the config no longer has it, it is added as a removed pool.
  [[nodiscard]] Pool& pool_for_adopted(const Template& spec, WallTime now);
  // Whether some template has more than one backend.
  [[nodiscard]] bool has_any_choice() const { return std::ranges::any_of(templates_, &TemplatePools::has_choice); }

  // Why the template could run on none of its backends, if so. Throws std::out_of_range if no site has one of them.
  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const;

  [[nodiscard]] LearnedByPools learned() const;

  // For the end of a drain. No sandbox or base starts from now on, and each base ends with its last sandbox.
  void abandon_starts();

  // Whether no sandbox, base or provision is left.
  [[nodiscard]] bool is_empty() const;

 private:
  [[nodiscard]] SiteState& site_of(std::string_view backend) const;
  [[nodiscard]] Pool* find_pool(const Template& spec);
  Pool& add_pool(Template spec, WallTime now);
  Pool& add_or_update_pool(Template spec, const LearnedByPools& learned, WallTime now);
  void update_pool(Pool& pool, Template spec, WallTime now);
  void outdate(Pool& pool, WallTime now);
  void provision_anew(Pool& pool);

  std::deque<SiteState>& sites_;
  Fleet& fleet_;
  Starter& starter_;
  std::deque<Pool> pools_;
  std::deque<TemplatePools> templates_;
};

}  // namespace sandfleet
