#include "api/pools_route.hpp"

#include <fmt/core.h>

#include "api/json_text.hpp"
#include "api/problem.hpp"
#include "report/json_values.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostHintBytes = 1024;
constexpr double kMostHintedRuns = 1'000'000;
constexpr double kLongestHintS = 3600;

struct Hint {
  int runs = 1;
  Duration within = std::chrono::seconds(10);
};

Json pool_json(const PoolStatus& pool) {
  return {{"template", pool.template_name},
          {"backend", pool.backend},
          {"ready", pool.ready},
          {"starting", pool.starting},
          {"busy", pool.busy},
          {"stopping", pool.stopping},
          {"target", pool.target},
          {"reason", name_of(pool.reason)},
          {"why", describe(pool.reason)},
          {"warm_min", pool.goal.warm_min},
          {"warm_max", pool.goal.warm_max},
          {"hit_target", pool.goal.hit_target},
          {"hit_rate", or_null(pool.hit_rate)},
          {"expected_runs_per_s", pool.expected_runs_per_second},
          {"hinted_runs", pool.hinted_runs},
          {"start_ms", pool.start_time ? Json(static_cast<double>(pool.start_time->count()) / 1000) : Json()},
          {"available", !pool.failure || !pool.failure->is_unavailable},
          {"error", pool.failure ? Json(pool.failure->cause) : Json()}};
}

OrRefusal<Hint> hint_from(const nlohmann::json& body) {
  if (!body.is_object()) return refuse(RefusalCode::invalid_field, "the body: must be an object");
  Hint hint;
  for (const auto& [name, value] : body.items()) {
    if (value.is_null()) continue;
    const double number = value.is_number() ? value.get<double>() : -1;
    if (name == "runs" && number >= 1 && number <= kMostHintedRuns && number == std::floor(number)) {
      hint.runs = static_cast<int>(number);
    } else if (name == "runs") {
      return refuse(RefusalCode::invalid_field,
                    fmt::format("runs: must be a whole number from 1 to {}", kMostHintedRuns));
    } else if (name == "within_s" && number > 0 && number <= kLongestHintS) {
      hint.within = from_seconds(number);
    } else if (name == "within_s") {
      return refuse(RefusalCode::invalid_field, fmt::format("within_s: must be above 0 and at most {}", kLongestHintS));
    } else {
      return refuse(RefusalCode::invalid_field, fmt::format("{}: unknown field; a hint has runs and within_s", name));
    }
  }
  return hint;
}

OrRefusal<Hint> parse_hint(std::string_view body) {
  if (body.empty()) return Hint();
  if (body.size() > kMostHintBytes) {
    return refuse(RefusalCode::invalid_field, fmt::format("the body: a hint has at most {} bytes", kMostHintBytes));
  }
  return parse_json(body).and_then(hint_from);
}

}  // namespace

HttpResponse get_pools(const Services& services) {
  Json list = Json::array();
  for (const PoolStatus& pool : services.scheduler.pools()) list.push_back(pool_json(pool));
  return {.body = to_text({{"pools", list},
                           {"queued", services.scheduler.queued()},
                           {"reloads", services.reloads.count},
                           {"reload_error", or_null(services.reloads.error)}})};
}

HttpResponse post_hint(std::string_view template_name, std::string_view body, Scheduler& scheduler) {
  const OrRefusal<PoolStatus> pool =
      parse_hint(body).and_then([&](Hint hint) { return scheduler.hint(template_name, hint.runs, hint.within); });
  return pool ? HttpResponse{.body = to_text(pool_json(*pool))} : problem(pool.error());
}

}  // namespace sandfleet
