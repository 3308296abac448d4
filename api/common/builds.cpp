#include "api/common/builds.hpp"

#include <fmt/core.h>

#include "scheduler/scheduler.hpp"
#include "services/builds/build_service.hpp"
#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"

namespace sandfleet {

Task<> receive_archive(Call& call, std::vector<std::shared_ptr<TemplateBuild>> builds, std::string name) {
  const std::shared_ptr<Archive> archive = call.api.builds.new_archive(builds, name);
  for (;;) {
    std::string piece = co_await call.exchange.read_body_part();
    if (piece.empty()) break;
    co_await archive->append(std::move(piece));
  }
  call.api.builds.add_archive(builds, name, archive);
}

std::shared_ptr<const Snapshot> look_up_own(const Call& call, const std::string& name) {
  if (call.api.scheduler.find_template(call.api.sandboxes.resolve_alias(name))) return nullptr;
  return call.api.snapshots.look_up(name, call.caller);
}

std::shared_ptr<const Snapshot> find_own_template(const Call& call, const std::string& name) {
  auto build = call.api.snapshots.look_up(name, call.caller);
  if (build && build->record.is_template()) return build;
  throw Refused(RefusalCode::not_found, fmt::format("this tenant has built no template {:.200}", name));
}

}  // namespace sandfleet
