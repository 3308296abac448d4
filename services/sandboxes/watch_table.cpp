#include "services/sandboxes/watch_table.hpp"

#include <fmt/core.h>

#include "os/random.hpp"
#include "services/sandboxes/count_limit.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostWatches = 32;

}  // namespace

Task<std::string> WatchTable::add(std::shared_ptr<Files> files, WatchRequest request) {
  require_fewer(by_id_.size(), kMostWatches, "watchers");
  std::unique_ptr<PolledWatch> added = co_await PolledWatch::begin(*files, std::move(request));
  co_return by_id_.emplace(random_hex(16), std::move(added)).first->first;
}

PolledWatch& WatchTable::find(const std::string& id) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end())
    throw Refused(RefusalCode::not_found, fmt::format("there is no watcher {}", id.substr(0, 100)));
  return *found->second;
}

void WatchTable::remove(const std::string& id) {
  std::ignore = find(id);
  by_id_.erase(id);
}

}  // namespace sandfleet
