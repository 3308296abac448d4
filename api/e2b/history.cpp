// A sandbox's metrics and logs.
#include <boost/algorithm/string/split.hpp>

#include "api/common/query.hpp"
#include "api/e2b/control.hpp"
#include "api/e2b/services.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet::e2b {
namespace {

using Json = nlohmann::ordered_json;

template <typename Unit>
std::int64_t since_epoch(WallTime time) {
  return std::chrono::floor<Unit>(time.time_since_epoch()).count();
}

Json metric_json(const Limits& limits, const History::Sample& sample) {
  return {{"timestamp", timestamp(sample.at)},
          {"timestampUnix", since_epoch<std::chrono::seconds>(sample.at)},
          {"cpuCount", cpu_count_of(limits)},
          {"cpuUsedPct", std::min(100.0, 100 * sample.cores / cpu_count_of(limits))},
          {"memUsed", sample.usage.memory_bytes},
          {"memTotal", limits.memory_bytes},
          {"memCache", sample.usage.cache_bytes},
          {"diskUsed", sample.usage.disk_bytes},
          {"diskTotal", limits.disk_bytes}};
}

Task<HttpResponse> get_metrics(Call& call) {
  const auto sandbox = call.named_sandbox();
  Query parameters(call.exchange.query());
  const std::int64_t start = parameters.integer("start", 0, INT64_MAX).value_or(0);
  const std::int64_t end = parameters.integer("end", 0, INT64_MAX).value_or(INT64_MAX);
  parameters.refuse_the_rest();
  co_await sandbox->measure();
  Json metrics = Json::array();
  for (const History::Sample& sample : sandbox->history().samples()) {
    const std::int64_t at = since_epoch<std::chrono::seconds>(sample.at);
    if (at >= start && at <= end) metrics.push_back(metric_json(sandbox->limits(), sample));
  }
  HttpResponse response{.body = to_text(metrics)};
  co_return response;
}

// A sandbox that has ended, or cannot be measured, is left out.
Task<HttpResponse> get_latest_metrics(Call& call) {
  std::vector<std::string> ids;
  for (const std::string& list : Query(call.exchange.query()).all("sandbox_ids")) {
    std::vector<std::string> some;
    boost::split(some, list, [](char letter) { return letter == ','; });
    ids.insert(ids.end(), some.begin(), some.end());
  }
  require_at_most(ids.size(), 100, "sandbox_ids", "entries");
  Json latest = Json::object();
  for (const std::string& id : ids) {
    try {
      const auto sandbox = call.api.sandboxes.find(id, call.caller);
      co_await sandbox->measure();
      if (!sandbox->history().samples().empty())
        latest[id] = metric_json(sandbox->limits(), sandbox->history().samples().back());
    } catch (const Refused&) {
      continue;
    }
  }
  HttpResponse response{.body = to_text({{"sandboxes", latest}})};
  co_return response;
}

Task<HttpResponse> get_envd_metrics(Call& call) {
  co_await call.sandbox->measure();
  const auto& samples = call.sandbox->history().samples();
  if (samples.empty()) throw no_usage();
  const Json latest = metric_json(call.sandbox->limits(), samples.back());
  Json reply{{"mem_total_mib", call.sandbox->limits().memory_bytes / kMiB},
             {"mem_used_mib", samples.back().usage.memory_bytes / kMiB}};
  constexpr auto kNames = std::to_array<std::pair<const char*, const char*>>({{"ts", "timestampUnix"},
                                                                              {"cpu_count", "cpuCount"},
                                                                              {"cpu_used_pct", "cpuUsedPct"},
                                                                              {"mem_total", "memTotal"},
                                                                              {"mem_used", "memUsed"},
                                                                              {"mem_cache", "memCache"},
                                                                              {"disk_used", "diskUsed"},
                                                                              {"disk_total", "diskTotal"}});
  for (const auto& [envds, controls] : kNames) reply[envds] = latest[controls];
  HttpResponse response{.body = to_text(reply)};
  co_return response;
}

// Every event has the level `info`.
Json log_entries(const Call& call, const char* cursor_name) {
  const auto sandbox = call.named_sandbox();
  Query parameters(call.exchange.query());
  const std::optional<std::int64_t> cursor = parameters.integer(cursor_name, 0, INT64_MAX);
  const std::size_t limit = parameters.integer("limit", 0, INT32_MAX).value_or(1000);
  const bool is_backward = parameters.text("direction") == "backward";
  const std::string level = parameters.text("level").value_or("info");
  const std::string wanted = parameters.text("search").value_or("");
  parameters.refuse_the_rest();

  std::deque<History::Event> events = sandbox->history().events();
  if (is_backward) std::ranges::reverse(events);
  Json entries = Json::array();
  for (const auto& [time, text] : events) {
    const std::int64_t at = since_epoch<std::chrono::milliseconds>(time);
    const bool is_in_range = is_backward ? at <= cursor.value_or(at) : at >= cursor.value_or(at);
    if (!is_in_range || (level != "debug" && level != "info") || text.find(wanted) == std::string::npos) continue;
    if (entries.size() < limit)
      entries.push_back(
          {{"timestamp", timestamp(time)}, {"message", text}, {"level", "info"}, {"fields", Json::object()}});
  }
  return entries;
}

Task<HttpResponse> get_logs(Call& call) {
  HttpResponse response{.body = to_text({{"logs", log_entries(call, "cursor")}})};
  co_return response;
}

// The first version has each entry as a line of JSON as well, which is what E2B's command line reads.
Task<HttpResponse> get_log_lines(Call& call) {
  const Json entries = log_entries(call, "start");
  Json lines = Json::array();
  for (const Json& entry : entries) lines.push_back({{"timestamp", entry["timestamp"]}, {"line", to_text(entry)}});
  HttpResponse response{.body = to_text({{"logs", lines}, {"logEntries", entries}})};
  co_return response;
}

}  // namespace

std::vector<Route> metrics_routes() { return {{"GET", "/metrics", get_envd_metrics}}; }

std::vector<Route> history_routes() {
  return {{"GET", "/sandboxes/metrics", get_latest_metrics},
          {"GET", "/sandboxes/*/metrics", get_metrics},
          {"GET", "/v2/sandboxes/*/logs", get_logs},
          {"GET", "/sandboxes/*/logs", get_log_lines}};
}

}  // namespace sandfleet::e2b
