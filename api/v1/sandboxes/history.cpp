#include <nlohmann/json.hpp>

#include "api/v1/sandboxes/routes.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Task<HttpResponse> get_metrics(Call& call) {
  const auto sandbox = call.named_sandbox();
  co_await sandbox->measure();
  Json samples = Json::array();
  for (const auto& [at, usage, cores] : sandbox->history().samples()) {
    samples.push_back({{"at", timestamp(at)},
                       {"cores", cores},
                       {"memory_bytes", usage.memory_bytes},
                       {"cache_bytes", usage.cache_bytes},
                       {"disk_bytes", usage.disk_bytes}});
  }
  co_return json_reply({{"samples", std::move(samples)}});
}

Task<HttpResponse> get_log(Call& call) {
  const auto sandbox = call.named_sandbox();
  Json events = Json::array();
  for (const auto& [at, text] : sandbox->history().events()) events.push_back({{"at", timestamp(at)}, {"text", text}});
  co_return json_reply({{"events", std::move(events)}});
}

}  // namespace

std::vector<Route> history_routes() {
  return {{"GET", "/v1/sandboxes/*/metrics", get_metrics}, {"GET", "/v1/sandboxes/*/log", get_log}};
}

}  // namespace sandfleet
