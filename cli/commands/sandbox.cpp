// `sandfleet sandbox`: lists, shows, pauses, resumes and deletes a running daemon's long-lived sandboxes.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/client/daemon_client.hpp"
#include "cli/commands/commands.hpp"
#include "cli/flags/require.hpp"
#include "net/async_http.hpp"
#include "report/text.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// The flags as given. docs/sandboxes.md describes them.
struct SandboxFlags {
  std::string action;
  std::optional<std::string> id;
  std::optional<std::string> tenant;
  std::optional<std::string> template_name;
  std::optional<std::string> state;
  std::vector<std::string> labels;
  std::optional<double> ttl_s;
  std::string data_dir;
  bool as_json = false;
};

// The filters as the parameters of a query, each of which begins with `&`.
std::string filters_of(const SandboxFlags& flags) {
  std::string query;
  if (flags.tenant) query += "&tenant=" + url_encoded(*flags.tenant);
  if (flags.template_name) query += "&template=" + url_encoded(*flags.template_name);
  if (flags.state) query += "&state=" + url_encoded(*flags.state);
  for (const std::string& label : flags.labels) query += "&label=" + url_encoded(label);
  return query;
}

void check_sandbox_flags(const SandboxFlags& flags) {
  const std::string& action = flags.action;
  const bool needs_id = action == "show" || action == "pause" || action == "resume" || action == "delete";
  require(flags.id ? needs_id : action == "list", "give list, show ID, pause ID, resume ID or delete ID");
  require(action == "list" || filters_of(flags).empty(), "--tenant, --template, --state and --label go with list");
  if (!flags.ttl_s) return;
  require(action == "resume", "--ttl goes with resume");
  require(std::isfinite(*flags.ttl_s) && *flags.ttl_s > 0, "--ttl must be above 0");
}

Json fetch_all_pages(const DaemonAddress& daemon, const std::string& filters) {
  Json sandboxes = Json::array();
  for (std::string after;;) {
    Json page = get_json(daemon, fmt::format("/v1/sandboxes?limit=1000{}{}", filters, after));
    for (Json& sandbox : page.at("sandboxes")) sandboxes.push_back(std::move(sandbox));
    if (page.at("next").is_null()) return sandboxes;
    after = "&after=" + url_encoded(page.at("next").get<std::string>());
  }
}

// One field of a sandbox, as text that is safe for a terminal: a tenant chooses the labels, and a program the hosts in
// `network_denied`. The text is empty if the field is absent, null or an empty collection.
std::string field_text(const Json& sandbox, const std::string& name) {
  const Json value = sandbox.value(name, Json());
  if (value.empty()) return "";
  if (name == "cost_usd") return fmt::format("{:.6f}", value.get<double>());
  if (name != "labels") return printable(value.is_string() ? value.get<std::string>() : value.dump());
  std::vector<std::string> labels;
  for (const auto& label : value.items()) labels.push_back(label.key() + "=" + label.value().get<std::string>());
  return printable(fmt::format("{}", fmt::join(labels, ", ")));
}

void print_sandbox_table(const Json& sandboxes) {
  std::vector<std::string> lines(sandboxes.size() + 1);
  const auto add_column = [&](const std::string& title, const std::string& field) {
    std::vector<std::string> cells{title};
    for (const Json& sandbox : sandboxes) cells.push_back(field_text(sandbox, field));
    const std::size_t width = std::ranges::max(cells, {}, &std::string::size).size();
    for (std::size_t row = 0; row < cells.size(); ++row) lines[row] += fmt::format("{:<{}}", cells[row], width + 2);
  };
  add_column("ID", "id");
  add_column("TENANT", "tenant");
  add_column("TEMPLATE", "template");
  add_column("STATE", "state");
  add_column("EXPIRES", "expires_at");
  const auto lost_processes = [](const Json& sandbox) { return !field_text(sandbox, "processes_lost_at").empty(); };
  if (std::ranges::any_of(sandboxes, lost_processes)) add_column("PROCESSES_LOST", "processes_lost_at");
  add_column("LABELS", "labels");
  for (const std::string& line : lines) fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
}

// Prints the main fields first, and then all others that the daemon gave.
void print_sandbox_fields(const Json& sandbox) {
  std::vector<std::string> names{"id",     "tenant",     "template",   "state",
                                 "labels", "started_at", "expires_at", "processes_lost_at"};
  for (const auto& field : sandbox.items()) {
    if (std::ranges::count(names, field.key()) == 0) names.push_back(field.key());
  }
  for (const std::string& name : names) {
    if (const std::string text = field_text(sandbox, name); !text.empty()) fmt::print("{:<18} {}\n", name, text);
  }
}

Json call_sandbox_route(const SandboxFlags& flags) {
  const std::string path = flags.id ? sandbox_path(*flags.id) : "";
  const DaemonAddress daemon = require_daemon(flags.data_dir);
  if (flags.action == "list") return {{"sandboxes", fetch_all_pages(daemon, filters_of(flags))}};
  if (flags.action == "show") return get_json(daemon, path);
  Json body = Json::object();
  if (flags.action == "delete") {
    send_json(daemon, "DELETE", path, body);
    return {{"id", flags.id.value_or("")}, {"deleted", true}};
  }
  if (flags.ttl_s) body["ttl_s"] = *flags.ttl_s;
  return send_json(daemon, "POST", path + "/" + flags.action, body);
}

int manage_sandboxes(const SandboxFlags& flags) {
  check_sandbox_flags(flags);
  const Json answer = call_sandbox_route(flags);
  if (flags.as_json) {
    // JSON itself escapes only some of the characters that steer a terminal.
    fmt::print("{}\n", answer.dump(2, ' ', /*ensure_ascii=*/true));
  } else if (flags.action == "list") {
    print_sandbox_table(answer.at("sandboxes"));
  } else if (flags.action == "show") {
    print_sandbox_fields(answer);
  } else if (flags.action == "delete") {
    fmt::print("Deleted {}\n", field_text(answer, "id"));
  } else {
    fmt::print("{} is {}, and expires at {}\n", field_text(answer, "id"), field_text(answer, "state"),
               field_text(answer, "expires_at"));
    if (const std::string lost = field_text(answer, "processes_lost_at"); !lost.empty())
      fmt::print("Its processes were lost at {}, and its files were kept\n", lost);
  }
  return 0;
}

}  // namespace

Action declare_sandbox(Flags& flags) {
  auto given = std::make_shared<SandboxFlags>();
  flags.add("ACTION", &given->action, "list, show, pause, resume or delete");
  flags.add("ID", &given->id, "The sandbox, for all but list");
  flags.add("--tenant NAME", &given->tenant, "List only this tenant's");
  flags.add("--template NAME", &given->template_name, "List only this template's");
  flags.add("--state STATE", &given->state, "List only those that are running, or paused");
  flags.add("--label NAME=VALUE", &given->labels, "List only those with this label. Repeat it to demand several");
  flags.add("--ttl S", &given->ttl_s, "The least time that a resumed sandbox has left");
  flags.add("--json", &given->as_json, "Print JSON");
  flags.add_data_dir(given->data_dir);
  return [given] { return manage_sandboxes(*given); };
}

}  // namespace sandfleet
