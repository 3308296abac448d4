#include "report/sizing/page.hpp"

#include <fmt/core.h>

#include "core/calendar.hpp"
#include "report/format.hpp"
#include "report/json_values.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

double usd_per_month(const SizingQuestion& question, const Simulated& result) {
  const double span_s = to_seconds(question.span());
  return span_s > 0 ? result.waste_s / span_s * to_seconds(kPriceMonth) * question.idle_usd_per_second : 0;
}

std::string subject_of(const SizingQuestion& question) {
  return question.fixed_size ? fmt::format("A fixed pool of {}", *question.fixed_size) : "The adaptive pool";
}

std::string headline_of(const SizingQuestion& question, const SizingComparison& comparison) {
  const std::string target = format_number(question.goal.hit_target, Unit::share);
  const std::string hits = fmt::format("{} has a sandbox ready for {} of {}", subject_of(question),
                                       format_number(comparison.result.hit_rate(), Unit::share),
                                       counted(static_cast<double>(comparison.result.arrivals), "run"));
  if (!comparison.best_fixed) return fmt::format("{}. No fixed pool reaches {}.", hits, target);
  const std::string best =
      fmt::format("the smallest fixed pool that reaches {}, which has {}", target, comparison.best_fixed->size);
  if (!comparison.result.meets(question.goal.hit_target))
    return fmt::format("{}, and so falls short of {}.", hits, best);
  if (const auto ratio = comparison.waste_over_best_fixed()) {
    return fmt::format("{}, and wastes {:.2f} times as much as {}.", hits, *ratio, best);
  }
  return fmt::format("{}. Nothing is wasted by {}.", hits, best);
}

Chart hits_against_cost(const SizingQuestion& question, const SizingComparison& comparison) {
  const auto point_of = [&](const Simulated& result) {
    return Point{usd_per_month(question, result), 100 * result.hit_rate()};
  };
  Chart chart{.title = "Hit rate against idle cost",
              .x = {"Cost of waste a month", Unit::usd},
              .y = {.title = "Warm hits, %", .begins_at_zero = false},
              .series = {{"Fixed pools"}, {"Target"}}};
  for (const FixedPool& pool : comparison.fixed) {
    // Pools with far lower hit rates are left out, because they would flatten the part of the chart that matters.
    const bool is_near = 1 - pool.result.hit_rate() <= 12 * (1 - question.goal.hit_target);
    if (is_near || !comparison.best_fixed) chart.series[0].points.push_back(point_of(pool.result));
  }
  if (const auto& best = comparison.best_fixed)
    chart.markers.push_back({fmt::format("Fixed at {}", best->size), point_of(best->result)});
  chart.markers.push_back({subject_of(question), point_of(comparison.result)});
  const double dearest = std::max(chart.markers.back().at.x, chart.series[0].points.back().x);
  chart.series[1].points = {{0, 100 * question.goal.hit_target}, {dearest, 100 * question.goal.hit_target}};
  return chart;
}

Chart size_over_time(const SizingQuestion& question, const SizingComparison& comparison) {
  Chart chart{.title = "Pool size over time",
              .x = {"Seconds into the trace"},
              .y = {"Ready or starting", Unit::count},
              .series = {{"Adaptive, at its largest in each stretch", comparison.largest_sizes}}};
  if (comparison.best_fixed) {
    const double size = comparison.best_fixed->size;
    chart.series.push_back({"The best fixed pool", {{0, size}, {to_seconds(question.span()), size}}});
  }
  return chart;
}

Notes assumptions_of(const SizingQuestion& question) {
  Notes notes{"Assumptions",
              {fmt::format("A sandbox takes {} s to start, and none fails.", to_seconds(question.rules.time)),
               fmt::format("An unused sandbox costs {} a month.",
                           format_number(question.idle_usd_per_second * to_seconds(kPriceMonth), Unit::usd)),
               "Waste is idle time, and the start time of sandboxes discarded unused.",
               "A fixed pool is full at the start and is chosen in hindsight. The adaptive one begins empty and knows "
               "only the past."}};
  if (const auto rate = question.rules.per_second) {
    const double mean =
        static_cast<double>(question.trace.arrivals.size()) / std::max(1.0, to_seconds(question.span()));
    notes.items.push_back(fmt::format("At most {} starts begin in a second, for {:.3g} runs on average.", *rate, mean));
  }
  return notes;
}

Json result_json(const SizingQuestion& question, const Simulated& result, std::optional<int> fixed_size) {
  return {{"arrivals", result.arrivals},
          {"hits", result.hits},
          {"idle_s", result.idle_s},
          {"waste_s", result.waste_s},
          {"hit_rate", result.hit_rate()},
          {"discarded", result.discarded},
          {"waste_usd_per_month", usd_per_month(question, result)},
          {"fixed_size", or_null(fixed_size)},
          {"largest_size", result.largest_size}};
}

}  // namespace

Table pools_table(const SizingQuestion& question, const SizingComparison& comparison) {
  Table table{.title = "Pools",
              .columns = {{"pool", "Pool"},
                          {"largest_size", "Size, at most", Unit::count},
                          {"arrivals", "", Unit::count},
                          {"hits", "Hits", Unit::count},
                          {"hit_rate", "Hit rate", Unit::share},
                          {"idle_s", "Idle s", Unit::count},
                          {"discarded", "Discarded", Unit::count},
                          {"waste_s", "Waste s", Unit::count},
                          {"waste_usd_per_month", "Cost a month", Unit::usd}},
              .chosen_row = 0};
  const auto add_row = [&](const char* name, const Simulated& result) {
    table.rows.push_back({name, static_cast<double>(result.largest_size), static_cast<double>(result.arrivals),
                          static_cast<double>(result.hits), result.hit_rate(), result.idle_s,
                          static_cast<double>(result.discarded), result.waste_s, usd_per_month(question, result)});
  };
  add_row(question.fixed_size ? "fixed" : "adaptive", comparison.result);
  for (const FixedPool& pool : comparison.fixed) {
    if (pool.size != question.fixed_size) add_row("fixed", pool.result);
  }
  return table;
}

Document sizing_document(const SizingQuestion& question, const SizingComparison& comparison) {
  const Simulated& result = comparison.result;
  Document document{.title = "Warm pool simulation",
                    .subtitle = fmt::format("A trace of {} s", format_number(to_seconds(question.span()), Unit::count)),
                    .headline = headline_of(question, comparison),
                    .figures = {{"Warm hits", result.hit_rate(), Unit::share},
                                {"Cost of waste a month", usd_per_month(question, result), Unit::usd},
                                {"Over the best fixed pool's", cell_of(comparison.waste_over_best_fixed())}},
                    .sections = {hits_against_cost(question, comparison), pools_table(question, comparison)}};
  if (!comparison.largest_sizes.empty()) document.sections.emplace_back(size_over_time(question, comparison));
  document.sections.emplace_back(assumptions_of(question));
  return document;
}

std::string sizing_json(const SizingQuestion& question, const SizingComparison& comparison) {
  Json json = result_json(question, comparison.result, question.fixed_size);
  json["cold_start_s"] = to_seconds(question.rules.time);
  json["creates_per_s"] = or_null(question.rules.per_second);
  json["hit_target"] = question.goal.hit_target;
  const auto& best = comparison.best_fixed;
  json["best_fixed"] = best ? result_json(question, best->result, best->size) : Json();
  json["waste_over_best_fixed"] = or_null(comparison.waste_over_best_fixed());
  for (const FixedPool& pool : comparison.fixed)
    json["fixed_pools"].push_back(result_json(question, pool.result, pool.size));
  return pretty(json);
}

}  // namespace sandfleet
