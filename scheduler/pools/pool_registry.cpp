#include "scheduler/pools/pool_registry.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace sandfleet {
namespace {

Template on_backend(Template spec, const std::string& backend) {
  spec.backend = backend;
  return spec;
}

SubPools::Kind kind_of_sub_pools(const Site& site, const Template& spec) {
  if (site.base_maker(spec) == nullptr) return SubPools::Kind::without_bases;
  return uses_zygotes(spec) ? SubPools::Kind::zygotes : SubPools::Kind::one_base;
}

}  // namespace

SiteState* PoolRegistry::find_site(std::string_view backend) const {
  const auto found = std::ranges::find_if(sites_, [&](const auto& each) { return each.site().has_backend(backend); });
  return found == sites_.end() ? nullptr : &*found;
}

SiteState& PoolRegistry::site_of(std::string_view backend) const {
  if (SiteState* site = find_site(backend)) return *site;
  throw std::out_of_range(fmt::format("adding [backends.{}] takes a restart", backend));
}

void PoolRegistry::set_templates(const std::vector<Template>& templates, const LearnedByPools& learned, WallTime now) {
  for (auto& [name, each] : templates_by_name_) each.pools.clear();
  templates_.clear();
  with_choice_.clear();
  std::set<const Pool*> wanted;
  for (const Template& spec : templates) {
    TemplatePools& pools = templates_by_name_[spec.name];
    pools.spec = std::make_shared<const Template>(spec);
    for (const std::string& backend : spec.backends) {
      auto own_spec =
          backend == spec.backend ? pools.spec : std::make_shared<const Template>(on_backend(spec, backend));
      wanted.insert(pools.pools.emplace_back(&add_or_update_pool(std::move(own_spec), learned, now)));
    }
    templates_.push_back(&pools);
    if (pools.has_choice()) with_choice_.push_back(&pools);
  }
  for (Pool& pool : pools_) {
    if (!wanted.contains(&pool) && !std::exchange(pool.is_removed, true)) outdate(pool, now);
  }
  for (auto& [key, entry] : snapshots_) follow_template(entry, now);
}

Pool* PoolRegistry::find_pool(const Template& spec) {
  const auto known = pools_by_template_and_backend_.find({spec.name, spec.backend});
  return known == pools_by_template_and_backend_.end() ? nullptr : known->second;
}

// The new pool is dormant.
Pool& PoolRegistry::add_pool(std::shared_ptr<const Template> spec) {
  SiteState& site = site_of(spec->backend);
  Pool& pool = pools_.emplace_back(std::move(spec), site);
  pools_by_template_and_backend_[{pool.spec->name, pool.spec->backend}] = &pool;
  return pool;
}

Pool& PoolRegistry::pool_for_adopted(const Template& spec, WallTime now) {
  Pool* pool = find_pool(spec);
  if (pool == nullptr) {
    pool = &add_pool(std::make_shared<const Template>(spec));
    pool->is_removed = true;
    pool->sub_pools.reset(kind_of_sub_pools(pool->site(), spec));
  }
  dormancy_.wake(*pool, now);
  return *pool;
}

Pool& PoolRegistry::add_or_update_pool(std::shared_ptr<const Template> spec, const LearnedByPools& learned,
                                       WallTime now) {
  if (Pool* known = find_pool(*spec)) {
    update_pool(*known, std::move(spec), now);
    return *known;
  }
  Pool& pool = add_pool(std::move(spec));
  const auto of_backend = learned.find(pool.spec->backend);
  const bool has_learned = of_backend != learned.end() && of_backend->second.contains(pool.spec->name);
  if (has_learned || !pool.is_on_demand()) dormancy_.wake(pool, now);
  if (has_learned) pool.target.sizer().resume(of_backend->second.at(pool.spec->name));
  provision_anew(pool);
  return pool;
}

void PoolRegistry::update_pool(Pool& pool, std::shared_ptr<const Template> spec, WallTime now) {
  pool.target.set_goal(sizing_goal(*spec, pool.site()));
  if (spec->backends.size() == 1) pool.target.set_role(PoolRole::first_choice);
  const bool needs_new_sandboxes = std::exchange(pool.is_removed, false) || !make_same_sandboxes(*pool.spec, *spec);
  if (needs_new_sandboxes) outdate(pool, now);
  pool.spec = std::move(spec);
  if (!pool.is_on_demand()) dormancy_.wake(pool, now);
  if (needs_new_sandboxes) provision_anew(pool);
}

// Gives up all that was made or learned for the pool's present template. Its leases go on.
void PoolRegistry::outdate(Pool& pool, WallTime now) {
  starter_.cancel_all_starts(pool);
  fleet_.outdate_ready(pool);
  pool.sub_pools.stop_bases();
  pool.wants_trial = false;
  ++pool.generation;
  pool.health.forget_failures();
  pool.site().retire(*pool.spec);
  pool.target.begin_replacing(pool.outdated.size(), now);
}

void PoolRegistry::provision_anew(Pool& pool) {
  pool.sub_pools.reset(kind_of_sub_pools(pool.site(), *pool.spec));
  if (pool.is_on_demand()) {
    starter_.check_for_obstacle(pool);
  } else {
    starter_.provision(pool);
  }
}

OrRefusal<const TemplatePools*> PoolRegistry::find(std::string_view template_name) const {
  const auto found = templates_by_name_.find(template_name);
  if (found != templates_by_name_.end() && !found->second.pools.empty()) return &found->second;
  return refuse(RefusalCode::unknown_template, fmt::format("template: there is no \"{}\"; there are: {}",
                                                           template_name.substr(0, 100), list_of_names()));
}

std::string PoolRegistry::list_of_names() const {
  std::vector<std::string_view> names;
  for (const TemplatePools* each : templates_) {
    if (names.size() == kMostTemplatesNamed)
      return fmt::format("{} and {} more", fmt::join(names, ", "), templates_.size() - names.size());
    names.emplace_back(each->spec->name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::optional<std::string> PoolRegistry::find_obstacle(const Template& spec) const {
  std::vector<std::string> obstacles;
  for (const std::string& backend : spec.backends) {
    auto obstacle = site_of(backend).site().find_obstacle(on_backend(spec, backend));
    if (obstacle) obstacles.push_back(std::move(*obstacle));
  }
  if (obstacles.size() < spec.backends.size()) return std::nullopt;
  return fmt::format("{}", fmt::join(obstacles, "; "));
}

LearnedByPools PoolRegistry::learned() const {
  LearnedByPools all;
  for (const Pool& pool : pools_) {
    if (!pool.target.has_sizer()) continue;
    Learned learned = pool.target.sizer().learned();
    if (!learned.empty()) all[pool.spec->backend][pool.spec->name] = std::move(learned);
  }
  return all;
}

void PoolRegistry::abandon_starts() {
  for (Pool& pool : pools_) {
    pool.health.ignore_failures();
    pool.wants_trial = false;
  }
  for (const auto& [key, entry] : snapshots_) entry.pool->health.ignore_failures();
  starter_.abandon();
  for (Pool& pool : pools_) pool.sub_pools.stop_bases();
  for (const SiteState& site : sites_) site.site().begin_shutdown();
}

bool PoolRegistry::is_empty() const {
  return std::ranges::all_of(sites_, [](const SiteState& site) {
    return std::ranges::all_of(site.active_pools(), &Pool::is_empty) && site.book().is_empty();
  });
}

}  // namespace sandfleet
