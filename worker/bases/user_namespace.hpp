#pragma once

#include <cstdint>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/bases/host_ids.hpp"

// Makes user namespaces that no process is in yet. The calls block, and throw std::runtime_error with the cause.
namespace sandfleet {

// One line of a uid_map or a gid_map.
struct IdRange {
  std::uint32_t inside = 0;
  std::uint32_t outside = 0;
  std::uint32_t count = 0;
};
using IdMap = std::vector<IdRange>;

// For a forked child of root that is about to make a user namespace. Queued signals and messages in that namespace
// count against root's quotas, and this lets them take only half.
void leave_quotas_to_root();

// The map of the worker's own user namespace. `file` is "uid_map" or "gid_map".
[[nodiscard]] IdMap own_id_map(const char* file);

// Returns a descriptor of a new namespace that belongs to `owner`. Without root, `owner` must be the worker's user, and
// all uids but the owner's must be that user's subordinate ones.
[[nodiscard]] UniqueFd make_user_namespace(HostUser owner, const IdMap& uids, const IdMap& gids);

// As above, for a namespace in which, and below which, a root user can change its groups. It is made inside `parent`,
// in whose ids the map and `owner` are given, unless that is -1. Needs root.
[[nodiscard]] UniqueFd make_root_namespace(HostUser owner, const IdMap& uids, const IdMap& gids, int parent);

}  // namespace sandfleet
