// Changes the tags of tenants' templates. A tag stands for one build of a name, and a build that loses its last tag is
// deleted. Each call completes when the change would survive a power cut, and throws Refused.
#pragma once

#include <set>
#include <string>

#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet {

// Takes the tags from the other builds of the name.
[[nodiscard]] Task<> give_tags(SnapshotStore& snapshots, std::shared_ptr<const Snapshot> build,
                               std::set<std::string> tags);

// Without `tags`, it removes them all, and so the template. Refuses if that changes nothing.
[[nodiscard]] Task<> remove_tags(SnapshotStore& snapshots, std::string tenant, std::string name,
                                 std::optional<std::set<std::string>> tags);

}  // namespace sandfleet
