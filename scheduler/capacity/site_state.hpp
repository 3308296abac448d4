#pragma once

#include <functional>
#include <vector>

#include "scheduler/capacity/capacity_book.hpp"
#include "scheduler/capacity/cpu_load.hpp"
#include "scheduler/capacity/memory_grants.hpp"
#include "scheduler/sites/site.hpp"

namespace sandfleet {

class Pool;

// What the scheduler keeps for one site: the site's pools, and how much of its memory and CPU is taken. The scheduler
// owns one for each site, for its whole life.
class SiteState {
 public:
  // None of these is called from within a call by the dispatcher.
  struct Listeners {
    std::function<void()> base_gone;
    std::function<void()> cpu_sampled;
    std::function<void(bool is_overbooked)> long_lived_memory_changed;
  };

  // `settings` must outlive the state, and may change on a reload.
  SiteState(const Executor& executor, Clock& clock, Site& site, const SchedulerSettings& settings, Listeners listeners);
  SiteState(const SiteState&) = delete;
  SiteState& operator=(const SiteState&) = delete;

  [[nodiscard]] Site& site() const { return site_; }
  [[nodiscard]] const SiteTraits& traits() const { return site_.traits(); }

  // The site's pools that are not dormant. The Dormancy keeps this list.
  [[nodiscard]] const std::vector<Pool*>& active_pools() const { return active_pools_; }
  void add_active_pool(Pool& pool) { active_pools_.push_back(&pool); }
  void remove_active_pool(Pool& pool) { std::erase(active_pools_, &pool); }

  [[nodiscard]] CapacityBook& book() { return book_; }
  [[nodiscard]] const CapacityBook& book() const { return book_; }
  [[nodiscard]] CpuLoad& cpu_load() { return cpu_load_; }
  [[nodiscard]] const CpuLoad& cpu_load() const { return cpu_load_; }

  // Null unless the site reserves whole memory limits.
  [[nodiscard]] MemoryGrants* memory_grants() const { return memory_grants_.get(); }

  // The room that a dispatch may hand out, and how many starts the site allows now.
  [[nodiscard]] SiteView room() const;
  [[nodiscard]] SiteMemory memory() const { return book_.memory(site_.capacity(), unused()); }

  // For MemoryGrants.
  void set_long_lived_bytes(std::int64_t bytes);

 private:
  // What the pools' ready and starting sandboxes take.
  [[nodiscard]] Load unused() const;

  Site& site_;
  std::vector<Pool*> active_pools_;
  CapacityBook book_;
  CpuLoad cpu_load_;
  std::function<void(bool)> on_long_lived_memory_;
  std::unique_ptr<MemoryGrants> memory_grants_;
};

}  // namespace sandfleet
