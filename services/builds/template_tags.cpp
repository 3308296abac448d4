#include "services/builds/template_tags.hpp"

#include <fmt/core.h>

namespace sandfleet {
namespace {

constexpr std::size_t kMostTagsOfBuild = 100;

// Returns whether the build had any of the tags.
bool take_tags(SnapshotStore& snapshots, const SnapshotRecord& build, const std::set<std::string>& tags) {
  std::set<std::string> left = build.as_template.tags;
  if (std::erase_if(left, [&tags](const std::string& tag) { return tags.contains(tag); }) == 0) return false;
  snapshots.set_tags(build.id, std::move(left));
  return true;
}

}  // namespace

Task<> give_tags(SnapshotStore& snapshots, std::shared_ptr<const Snapshot> build, std::set<std::string> tags) {
  const SnapshotRecord& record = build->record;
  std::set<std::string> all = record.as_template.tags;
  all.insert(tags.begin(), tags.end());
  if (all.size() > kMostTagsOfBuild)
    throw Refused(RefusalCode::limit_reached, fmt::format("a build may gather {} tags", kMostTagsOfBuild));
  snapshots.set_tags(record.id, std::move(all));
  for (const auto& other : snapshots.templates_of(record.payer.tenant, record.name)) {
    if (other != build) take_tags(snapshots, other->record, tags);
  }
  co_await snapshots.commit();
}

Task<> remove_tags(SnapshotStore& snapshots, std::string tenant, std::string name,
                   std::optional<std::set<std::string>> tags) {
  bool has_changed = false;
  for (const auto& build : snapshots.templates_of(tenant, name))
    has_changed = take_tags(snapshots, build->record, tags.value_or(build->record.as_template.tags)) || has_changed;
  if (!has_changed)
    throw Refused(RefusalCode::not_found, fmt::format("the template {:.100}, or that tag of it, was not found", name));
  co_await snapshots.commit();
}

}  // namespace sandfleet
