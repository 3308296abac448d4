#include "services/sandboxes/ending.hpp"

#include <fmt/core.h>

#include "core/timestamp.hpp"

namespace sandfleet {
namespace {

struct EndWording {
  const char* name;
  const char* cause;
};

EndWording wording_of(EndReason reason) {
  switch (reason) {
    case EndReason::deleted:
      return {"used", "a client deleted it"};
    case EndReason::expired:
      return {"expired", "its time to live ran out"};
    case EndReason::idle:
      return {"idle", "it was left paused for leases.max_paused_s, or unused for leases.max_idle_s"};
    case EndReason::max_life:
      return {"max_life", "it reached the longest life that leases.max_life_s and its backend allow"};
    case EndReason::budget:
      return {"budget", "the budget that paid for it was spent"};
    case EndReason::shutdown:
      return {"shutdown", "the daemon was stopped"};
    case EndReason::set_aside:
      return {"set_aside", "its MCP session had made only one call, and newer sessions needed the room"};
    case EndReason::lost:
      break;
  }
  return {"lost", "it was killed from outside, its supervisor failed, or its backend lost it"};
}

}  // namespace

const char* name_of(EndReason reason) { return wording_of(reason).name; }

std::string explain(const Ending& ending) {
  const EndWording wording = wording_of(ending.reason);
  return fmt::format("it ended at {}, as {} (end_reason: {})", timestamp(ending.at), wording.cause, wording.name);
}

}  // namespace sandfleet
