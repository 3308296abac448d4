#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>

#include "services/builds/archive.hpp"
#include "services/builds/build_log.hpp"
#include "services/builds/build_plan.hpp"

namespace sandfleet {

class ImageMaker;
class SandboxService;
class Scheduler;
class SnapshotStore;

// The parts of the daemon that builds work with. Each outlives them.
struct BuildSurroundings {
  Executor executor;
  Clock& clock;
  Scheduler& scheduler;
  SandboxService& sandboxes;
  SnapshotStore& snapshots;
  ImageMaker& images;
};

struct BuildRequest {
  TaggedName target;
  std::string tenant;
  OwnSize size;  // Of the template's sandboxes.
  // A size up to this is lowered to what the operator allows, and not refused. E2B's SDKs send one if none is chosen.
  OwnSize lowered_up_to;
  std::int64_t least_disk_bytes = 0;  // That its sandboxes must be able to write.
};

// A build waits for its plan, its archives and its turn.
enum class BuildState : std::uint8_t { waiting, building, ready, error };

[[nodiscard]] inline const char* name_of(BuildState state) {
  constexpr auto kNames = std::to_array({"waiting", "building", "ready", "error"});
  return kNames.at(static_cast<std::size_t>(state));
}

// One build of a tenant's template. The BuildService keeps it until some time after its end, and requests share it.
struct TemplateBuild {
  std::string id;             // A UUID, as E2B's clients insist on one.
  std::string upload_secret;  // Lets a client upload archives without a key.
  BuildRequest request;
  WallTime created;
  BuildLog log;
  BuildState state = BuildState::waiting;
  std::size_t step = 0;  // The script that runs, or that has failed. As in StepScripts.
  std::size_t steps = 0;
  std::string error;

  // These two are dropped when the build ends.
  std::optional<BuildPlan> plan;
  std::map<std::string, std::shared_ptr<const Archive>> archives;

  std::stop_source stop;  // Whoever asks for a stop sets `error` first.
  Instant deadline;

  [[nodiscard]] bool has_ended() const { return state == BuildState::ready || state == BuildState::error; }
};

}  // namespace sandfleet
