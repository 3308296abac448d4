#include "cli/bench/render.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace sandfleet::bench {
namespace {

using Json = nlohmann::ordered_json;

double in_ms(Nanos time) { return std::chrono::duration<double, std::milli>(time).count(); }
double in_seconds(Nanos time) { return std::chrono::duration<double>(time).count(); }

std::vector<std::string> failed_ids(const Summary& summary, std::span<const Program> programs) {
  std::vector<std::string> ids;
  ids.reserve(summary.failed_programs.size());
  for (const std::size_t index : summary.failed_programs) ids.push_back(programs[index].id);
  return ids;
}

std::string times_row(const char* name, const Distribution& times) {
  if (times.count == 0) return "";
  return fmt::format("{:<20}{:>8}{:>10.2f}{:>10.2f}{:>10.2f}{:>10.2f}\n", name, times.count, in_ms(times.p50),
                     in_ms(times.p90), in_ms(times.p99), in_ms(times.max));
}

std::string counts_row(const char* name, const std::map<std::string, std::size_t>& counts) {
  if (counts.empty()) return "";
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [what, count] : counts) parts.push_back(fmt::format("{} {}", count, what));
  return fmt::format("{:<12}{}\n", name, fmt::join(parts, ", "));
}

std::string failures_row(std::vector<std::string> ids) {
  constexpr std::size_t kMostShown = 10;
  if (ids.empty()) return "";
  if (ids.size() > kMostShown) {
    ids[kMostShown] = fmt::format("and {} more", ids.size() - kMostShown);
    ids.resize(kMostShown + 1);
  }
  return fmt::format("{:<12}{}\n", "Not ok", fmt::join(ids, ", "));
}

Json times_json(const Distribution& times) {
  if (times.count == 0) return nullptr;
  return {{"count", times.count},
          {"p50", in_ms(times.p50)},
          {"p90", in_ms(times.p90)},
          {"p99", in_ms(times.p99)},
          {"max", in_ms(times.max)}};
}

Json sample_json(const Sample& sample, const Program& program) {
  return {{"id", program.id},
          {"outcome", sample.outcome.name},
          {"warm", sample.outcome.warm},
          {"due_ms", in_ms(sample.timing.due)},
          {"lateness_ms", in_ms(sample.timing.lateness())},
          {"latency_ms", in_ms(sample.timing.latency())}};
}

}  // namespace

std::string render_table(const Summary& summary, std::span<const Program> programs) {
  std::string text = fmt::format("{:<12}{} of {} ok in {:.2f} s: {:.1f} runs/s\n", "Runs", summary.ok, summary.sent,
                                 in_seconds(summary.elapsed), summary.ok_per_second);
  if (summary.warm_hit_rate) text += fmt::format("{:<12}{:.1f}%\n", "Warm hits", 100 * *summary.warm_hit_rate);
  text += counts_row("Statuses", summary.statuses);
  text += counts_row("Refusals", summary.refusals);
  text += counts_row("Unanswered", summary.unanswered);
  if (programs.size() > 1) text += failures_row(failed_ids(summary, programs));

  text += fmt::format("\n{:<20}{:>8}{:>10}{:>10}{:>10}{:>10}\n", "Milliseconds", "count", "p50", "p90", "p99", "max");
  text += times_row("Latency", summary.latency);
  text += times_row("  warm hits", summary.hits);
  text += times_row("  misses", summary.misses);
  text += times_row("Refusals", summary.refusal_latency);
  if (summary.lateness.max > Nanos::zero()) {
    text += times_row("Generator lateness", summary.lateness);
    text += times_row("Latency + lateness", summary.since_due);
  }
  return text;
}

std::string render_json(const Summary& summary, std::span<const Program> programs, std::span<const Sample> samples) {
  Json report = {{"sent", summary.sent},
                 {"ok", summary.ok},
                 {"elapsed_s", in_seconds(summary.elapsed)},
                 {"runs_per_s", summary.ok_per_second},
                 {"warm_hit_rate", summary.warm_hit_rate ? Json(*summary.warm_hit_rate) : Json()},
                 {"latency_ms", times_json(summary.latency)},
                 {"hit_latency_ms", times_json(summary.hits)},
                 {"miss_latency_ms", times_json(summary.misses)},
                 {"refusal_latency_ms", times_json(summary.refusal_latency)},
                 {"lateness_ms", times_json(summary.lateness)},
                 {"since_due_ms", times_json(summary.since_due)},
                 {"statuses", summary.statuses},
                 {"refusals", summary.refusals},
                 {"unanswered", summary.unanswered},
                 {"failed_programs", failed_ids(summary, programs)}};
  for (const Sample& sample : samples) report["samples"].push_back(sample_json(sample, programs[sample.program]));
  // An id may hold a file name, which need not be UTF-8.
  return report.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace sandfleet::bench
