// `sandfleet sandbox`: manages a running daemon's long-lived sandboxes and their snapshots.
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

// The flags as given. docs/sandboxes.md and docs/snapshots.md describe them.
struct SandboxFlags {
  std::string action;
  std::optional<std::string> id;
  std::optional<std::string> snapshot;
  std::optional<int> count;
  bool requires_memory = false;
  bool has_only_files = false;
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
  const auto is_one_of = [&action](std::initializer_list<std::string_view> actions) {
    return std::ranges::count(actions, action) > 0;
  };
  const bool needs_id = is_one_of(
      {"show", "pause", "resume", "delete", "snapshot", "fork", "rollback", "create-from", "delete-snapshot"});
  require((flags.id ? needs_id : action == "list") || action == "snapshots",
          "give list, show ID, pause ID, resume ID, delete ID, snapshot ID, fork ID, rollback ID SNAPSHOT, snapshots, "
          "create-from SNAPSHOT or delete-snapshot SNAPSHOT");
  require(flags.snapshot.has_value() == (action == "rollback"),
          "rollback, and only that, takes a sandbox and a snapshot");
  const bool has_only_tenant = !flags.template_name && !flags.state && flags.labels.empty();
  require(action == "list" || filters_of(flags).empty() || (action == "snapshots" && has_only_tenant),
          "--tenant, --template, --state and --label go with list");
  require(!flags.count || action == "fork", "--count goes with fork");
  require(!(flags.requires_memory && flags.has_only_files), "give --memory or --files-only, but not both");
  require(
      !(flags.requires_memory || flags.has_only_files) || is_one_of({"snapshot", "fork", "rollback", "create-from"}),
      "--memory and --files-only go with snapshot, fork, rollback or create-from");
  if (!flags.ttl_s) return;
  require(is_one_of({"resume", "snapshot", "fork", "create-from"}),
          "--ttl goes with resume, snapshot, fork or create-from");
  require(std::isfinite(*flags.ttl_s) && *flags.ttl_s > 0, "--ttl must be above 0");
}

// `kind` is "sandboxes" or "snapshots".
Json fetch_all_pages(const DaemonAddress& daemon, const char* kind, const std::string& filters) {
  Json all = Json::array();
  for (std::string after;;) {
    Json page = get_json(daemon, fmt::format("/v1/{}?limit=1000{}{}", kind, filters, after));
    for (Json& each : page.at(kind)) all.push_back(std::move(each));
    if (page.at("next").is_null()) return {{kind, std::move(all)}};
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

// Each column is a title and a field.
void print_columns(const Json& rows, const std::vector<std::pair<std::string, std::string>>& columns) {
  std::vector<std::string> lines(rows.size() + 1);
  for (const auto& [title, field] : columns) {
    std::vector<std::string> cells{title};
    for (const Json& row : rows) cells.push_back(field_text(row, field));
    const std::size_t width = std::ranges::max(cells, {}, &std::string::size).size();
    for (std::size_t row = 0; row < cells.size(); ++row) lines[row] += fmt::format("{:<{}}", cells[row], width + 2);
  }
  for (const std::string& line : lines) fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
}

void print_sandbox_table(const Json& sandboxes) {
  std::vector<std::pair<std::string, std::string>> columns{
      {"ID", "id"}, {"TENANT", "tenant"}, {"TEMPLATE", "template"}, {"STATE", "state"}, {"EXPIRES", "expires_at"}};
  const auto lost_processes = [](const Json& sandbox) { return !field_text(sandbox, "processes_lost_at").empty(); };
  if (std::ranges::any_of(sandboxes, lost_processes)) columns.emplace_back("PROCESSES_LOST", "processes_lost_at");
  columns.emplace_back("LABELS", "labels");
  print_columns(sandboxes, columns);
}

// Only the ids go to standard output, so that a script can use them.
void print_ids_and_memory(const Json& answer) {
  for (const Json& each : answer.value("sandboxes", Json::array({answer}))) fmt::print("{}\n", field_text(each, "id"));
  const std::string why = field_text(answer, "why_no_memory");
  fmt::print(stderr, "{}{}\n", answer.at("memory") == true ? "With files and processes" : "With files only",
             why.empty() ? "" : ": " + why);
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

Json body_of(const SandboxFlags& flags) {
  Json body = Json::object();
  if (flags.ttl_s) body["ttl_s"] = *flags.ttl_s;
  if (flags.count) body["count"] = *flags.count;
  if (flags.snapshot) body["snapshot"] = *flags.snapshot;
  if (flags.action == "create-from") body["snapshot"] = flags.id.value_or("");
  if (flags.requires_memory || flags.has_only_files) body["memory"] = flags.requires_memory;
  return body;
}

Json call_sandbox_route(const SandboxFlags& flags) {
  const std::string& action = flags.action;
  const std::string id = flags.id.value_or("");
  const std::string path = flags.id ? sandbox_path(id) : "";
  const DaemonAddress daemon = require_daemon(flags.data_dir);
  if (action == "list") return fetch_all_pages(daemon, "sandboxes", filters_of(flags));
  if (action == "snapshots")
    return fetch_all_pages(daemon, "snapshots", filters_of(flags) + (flags.id ? "&sandbox=" + url_encoded(id) : ""));
  if (action == "show") return get_json(daemon, path);
  if (action == "create-from") return send_json(daemon, "POST", "/v1/sandboxes", body_of(flags));
  if (action.starts_with("delete")) {
    send_json(daemon, "DELETE", action == "delete" ? path : "/v1/snapshots/" + url_encoded(id), Json::object());
    return {{"id", id}, {"deleted", true}};
  }
  return send_json(daemon, "POST", path + "/" + (action == "snapshot" ? "snapshots" : action), body_of(flags));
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
  } else if (flags.action == "snapshots") {
    print_columns(answer.at("snapshots"), {{"ID", "id"},
                                           {"TENANT", "tenant"},
                                           {"SANDBOX", "sandbox"},
                                           {"MEMORY", "memory"},
                                           {"DISK_BYTES", "disk_bytes"},
                                           {"EXPIRES", "expires_at"}});
  } else if (answer.contains("memory")) {
    print_ids_and_memory(answer);
  } else if (answer.contains("deleted")) {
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
  flags.add("ACTION", &given->action,
            "list, show, pause, resume, delete, snapshot, fork, rollback, snapshots, create-from or delete-snapshot");
  flags.add("ID", &given->id, "The sandbox, or the snapshot for create-from and delete-snapshot");
  flags.add("SNAPSHOT", &given->snapshot, "The snapshot to roll back to");
  flags.add("--count N", &given->count, "How many forks to make (1)");
  flags.add("--memory", &given->requires_memory, "Fail unless processes go along with the files");
  flags.add("--files-only", &given->has_only_files, "Leave the processes out");
  flags.add("--tenant NAME", &given->tenant, "List only this tenant's");
  flags.add("--template NAME", &given->template_name, "List only this template's");
  flags.add("--state STATE", &given->state, "List only those that are running, or paused");
  flags.add("--label NAME=VALUE", &given->labels, "List only those with this label. Repeat it to demand several");
  flags.add("--ttl S", &given->ttl_s, "The time that a new sandbox or snapshot has, or the least for a resumed one");
  flags.add("--json", &given->as_json, "Print JSON");
  flags.add_data_dir(given->data_dir);
  return [given] { return manage_sandboxes(*given); };
}

}  // namespace sandfleet
