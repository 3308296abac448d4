// `sandfleet status`: shows a running daemon's pools, placement and spend, or one run from the ledger.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/client/daemon_client.hpp"
#include "cli/commands/commands.hpp"
#include "core/template.hpp"
#include "daemon/data_folder.hpp"
#include "store/runs.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

std::string why(const Json& pool) {
  std::string text = pool.value("why", "");
  if (!pool.value("hit_rate", Json()).is_number() || !pool.value("start_ms", Json()).is_number()) return text;
  return fmt::format("{} ({:.2f} runs/s, {:.1f} ms to start, {:.1f}% hits for a target of {:g}%)", text,
                     pool.value("expected_runs_per_s", 0.0), pool.value("start_ms", 0.0),
                     100 * pool.value("hit_rate", 0.0), 100 * pool.value("hit_target", 0.0));
}

// There can be thousands of dormant pools, so only a few are shown, and by preference those with an error.
Json without_most_dormant(const Json& pools) {
  constexpr std::ptrdiff_t kMostDormantShown = 20;
  const auto has_error = [](const Json& pool) { return !pool.at("error").is_null(); };
  const auto is_dormant = [](const Json& pool) { return pool.value("dormant", false); };
  std::ptrdiff_t places_with_error = std::min(
      kMostDormantShown,
      std::count_if(pools.begin(), pools.end(), [&](const Json& pool) { return is_dormant(pool) && has_error(pool); }));
  std::ptrdiff_t other_places = kMostDormantShown - places_with_error;
  Json shown = Json::array();
  for (const Json& pool : pools) {
    std::ptrdiff_t& places = has_error(pool) ? places_with_error : other_places;
    if (!is_dormant(pool) || places-- > 0) shown.push_back(pool);
  }
  return shown;
}

void print_pools(const Json& all_pools) {
  const Json pools = without_most_dormant(all_pools);
  std::size_t width = std::string_view("TEMPLATE").size();
  for (const Json& pool : pools) width = std::max(width, pool.value("template", "").size());
  const auto print_row = [width](const auto&... cells) {
    fmt::print("{1:<{0}}  {2:<10}{3:>6}{4:>10}{5:>6}{6:>8}  {7}\n", width, cells...);
  };
  print_row("TEMPLATE", "BACKEND", "READY", "STARTING", "BUSY", "TARGET", "WHY");
  for (const Json& pool : pools) {
    print_row(pool.value("template", ""), pool.value("backend", ""), pool.value("ready", 0), pool.value("starting", 0),
              pool.value("busy", 0), pool.value("target", 0), why(pool));
  }
  if (pools.size() < all_pools.size())
    fmt::print("and {} more that are dormant, which --json lists\n", all_pools.size() - pools.size());
  for (const Json& pool : pools) {
    if (const Json shortage = pool.value("shortage", Json()); shortage.is_string()) {
      fmt::print("\n{} waits, as {}\n", pool.value("template", ""), shortage.get<std::string>());
    }
    if (pool.at("error").is_null()) continue;
    fmt::print("\n{} {} on {}: {}\n", pool.value("template", ""),
               pool.value("available", true) ? "fails to start" : "is unavailable", pool.value("backend", ""),
               pool.value("error", ""));
  }
}

void print_placement(const Json& placement) {
  if (!placement.at("model").is_null()) {
    const Json& break_even = placement.at("break_even_runs_per_day");
    fmt::print("\nWork that may leave: {:.0f} runs a day of {:.3g} s. A host pays for itself {}.\n",
               placement.value("runs_per_day", 0.0), placement.value("mean_duration_s", 0.0),
               break_even.is_null() ? "at no volume" : fmt::format("from {:.0f}", break_even.get<double>()));
    fmt::print("{:g}% of it goes to the host first ({}). Hosts wanted: {}.\n",
               100 * placement.value("local_share", 0.0), placement.value("reason", ""),
               placement.value("hosts_wanted", 0));
    if (const Json& model = placement.at("model"); model.at("best_plan").is_null()) {
      fmt::print("The hosts alone are enough, and that is cheapest once the plan with {} is cancelled.\n",
                 model.value("provider", ""));
    }
    if (placement.at("committed_hosts") == 0) {
      for (const Json& need : placement.at("host_needed_for"))
        fmt::print("The host stays, as {}.\n", need.get<std::string>());
    }
  }
  for (const char* period : {"day", "month"}) {
    const Json& budget = placement.at("budget").at(period);
    if (budget.at("cap_usd").is_null()) continue;
    fmt::print("The {}'s cloud budget of ${:g}: ${:.4f} spent, ${:.4f} reserved.\n", period,
               budget.value("cap_usd", 0.0), budget.value("spent_usd", 0.0), budget.value("reserved_usd", 0.0));
  }
}

int show_status(const std::string& data_dir, bool as_json) {
  const DaemonAddress daemon = require_daemon(data_dir);
  Json status = get_json(daemon, "/v1/pools");
  status["placement"] = get_json(daemon, "/v1/placement");
  if (!as_json) {
    fmt::print("{}, {} waiting\n\n", daemon.url, status.value("queued", 0));
    print_pools(status.at("pools"));
    print_placement(status.at("placement"));
    if (const Json error = status.value("reload_error", Json()); error.is_string()) {
      fmt::print("\nThe last reload failed: {}\n", error.get<std::string>());
    }
  }
  const Json total = get_json(daemon, "/v1/costs").at("total");
  if (as_json) {
    status["total"] = total;
    fmt::print("{}\n", status.dump(2));
  } else {
    fmt::print("\nIn the ledger: {} runs, {:.1f} s busy, {:.1f} s idle, ${:.6f}\n", total.at("runs").dump(),
               total.value("busy_s", 0.0), total.value("idle_s", 0.0), total.value("cost_usd", 0.0));
  }
  return 0;
}

int show_run(const std::string& data_dir, const std::string& id, bool as_json) {
  if (!is_plain_name(id)) throw std::runtime_error("--run: give a run's id, which begins with run_");
  const std::optional<RunRow> row = find_run(LedgerSnapshot(DataFolder(data_dir).prepare_ledger(), std::nullopt), id);
  if (!row) throw std::runtime_error(no_such_run(id));
  const auto run = run_json(*row);
  if (as_json) fmt::print("{}\n", run.dump(2));
  for (const auto& [name, value] : run.items()) {
    if (!as_json && !value.empty())
      fmt::print("{:<13}{}\n", name, value.is_string() ? value.get<std::string>() : value.dump());
  }
  return 0;
}

}  // namespace

Action declare_status(Flags& flags) {
  struct Options {
    std::string data_dir;
    std::optional<std::string> run;
    bool as_json = false;
  };
  auto options = std::make_shared<Options>();
  flags.add("--json", &options->as_json, "Print JSON");
  flags.add("--run ID", &options->run, "Show what the ledger has of one run");
  flags.add_data_dir(options->data_dir);
  return [options] {
    return options->run ? show_run(options->data_dir, *options->run, options->as_json)
                        : show_status(options->data_dir, options->as_json);
  };
}

}  // namespace sandfleet
