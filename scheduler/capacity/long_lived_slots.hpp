// Admission of long-lived sandboxes. Runs hold a sandbox for seconds and these hold one for hours, so they may have
// only a share of each of the operator's own sites. A cloud is limited by its plan and its budget instead.
#pragma once

#include <map>

#include "scheduler/pools/pool_registry.hpp"

namespace sandfleet {

struct LongLivedSlots {
  // One at each site that has room, as it is not yet known where the lease will be served.
  std::map<const SiteState*, CapacityBook::LongLivedSlot> by_site;
  std::vector<std::shared_ptr<const void>> expected;  // From MemoryGrants::expect.
  std::vector<const SiteState*> sites_to_avoid;
  bool must_pause = false;
  bool is_any_site_full = false;
};

// Refuses if no site can take the sandbox. With `must_pause`, only sites that can pause one are considered.
// `is_replacement` is as in LeaseRequest.
[[nodiscard]] OrRefusal<LongLivedSlots> take_long_lived_slots(const TemplatePools& pools,
                                                              const std::deque<SiteState>& sites, double share_of_site,
                                                              bool must_pause, bool is_replacement);

// Whether long-lived sandboxes have taken most of their share at one of the template's own sites.
[[nodiscard]] bool is_share_nearly_taken(const TemplatePools& pools, double share_of_site);

}  // namespace sandfleet
