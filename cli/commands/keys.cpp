// `sandfleet keys`: creates, lists and revokes API keys, through the daemon if one is up, and else in the ledger.
#include <fmt/core.h>

#include <filesystem>

#include "api/v1/key_json.hpp"
#include "cli/client/daemon_client.hpp"
#include "cli/commands/commands.hpp"
#include "core/template.hpp"
#include "daemon/data_folder.hpp"
#include "os/wall_clock.hpp"

namespace sandfleet {
namespace {

using OrderedJson = nlohmann::ordered_json;

struct KeysOptions {
  std::string action;
  std::string id;
  KeyRequest order{.role = "run"};
  std::string data_dir;
  bool as_json = false;
};

// A running daemon has the keys in memory, so it must be the one to change them.
OrderedJson ask_daemon(const DaemonAddress& daemon, const KeysOptions& options) {
  const auto& [tenant, role, name] = options.order;
  if (options.action == "create")
    return send_json(daemon, "POST", "/v1/keys", {{"tenant", tenant}, {"role", role}, {"name", name}});
  if (options.action == "revoke")
    return send_json(daemon, "DELETE", "/v1/keys/" + options.id, nlohmann::json::object());
  return get_json(daemon, "/v1/keys");
}

OrderedJson use_ledger(const KeysOptions& options) {
  DataFolder folder(options.data_dir);
  const bool is_new = !std::filesystem::exists(folder.ledger_path());
  if (is_new && options.action != "create") throw std::runtime_error("there is no ledger in " + folder.path());
  folder.claim_with_ledger();
  if (is_new) {
    fmt::print(stderr, "Beginning a new ledger in {}. If your daemon's is elsewhere, give --data-dir.\n",
               folder.path());
  }
  if (options.action == "create") return key_json(issue_key(folder.ledger_path(), options.order, wall_clock_now()));
  if (options.action == "revoke") return key_json(revoke_key(folder.ledger_path(), options.id, wall_clock_now()));
  return key_json(read_keys(folder.ledger_path()));
}

void print_keys(const OrderedJson& keys) {
  std::size_t width = std::string_view("TENANT").size();
  for (const OrderedJson& key : keys) width = std::max(width, key.value("tenant", "").size());
  const auto print_row = [width](const auto&... cells) {
    fmt::print("{1:<18}{2:<{0}}  {3:<7}{4:<12}{5:<12}{6}\n", width, cells...);
  };
  const auto day = [](const OrderedJson& time) {
    return time.is_string() ? time.get<std::string>().substr(0, 10) : "";
  };
  print_row("ID", "TENANT", "ROLE", "CREATED", "REVOKED", "NAME");
  for (const OrderedJson& key : keys) {
    print_row(key.value("id", ""), key.value("tenant", ""), key.value("role", ""), day(key.at("created_at")),
              day(key.at("revoked_at")), key.value("name", ""));
  }
}

int manage(KeysOptions options) {
  // What follows `create` can only be the tenant.
  if (options.action == "create" && options.order.tenant.empty()) options.order.tenant = std::exchange(options.id, {});
  const bool is_sound = options.action == "revoke"
                            ? is_plain_name(options.id)
                            : (options.action == "create" || options.action == "list") && options.id.empty();
  if (!is_sound) throw std::runtime_error("give create TENANT, list, or revoke ID");
  const std::optional<DaemonAddress> daemon = find_daemon(options.data_dir);
  OrderedJson answer = daemon ? ask_daemon(*daemon, options) : use_ledger(options);
  if (options.action == "list" && !options.order.tenant.empty()) {
    std::erase_if(answer.at("keys").get_ref<OrderedJson::array_t&>(),
                  [&](const OrderedJson& key) { return key.at("tenant") != options.order.tenant; });
  }
  if (options.as_json) {
    fmt::print("{}\n", answer.dump(2, ' ', /*ensure_ascii=*/false, OrderedJson::error_handler_t::replace));
  } else if (options.action == "list") {
    print_keys(answer.at("keys"));
  } else if (options.action == "revoke") {
    fmt::print("Revoked {}, of tenant {}\n", options.id, answer.value("tenant", ""));
  } else {
    fmt::print(stderr, "Made {} for tenant {}, with the role {}. It is shown only this once:\n", answer.value("id", ""),
               answer.value("tenant", ""), answer.value("role", ""));
    fmt::print("{}\n", answer.value("key", ""));
  }
  return 0;
}

}  // namespace

Action declare_keys(Flags& flags) {
  auto options = std::make_shared<KeysOptions>();
  flags.add("ACTION", &options->action, "create, list or revoke");
  flags.add("WHICH", &options->id, "The tenant to create a key for, or the id of the key to revoke");
  flags.add("--tenant NAME", &options->order.tenant, "The tenant to create a key for, or to list the keys of");
  flags.add("--role ROLE", &options->order.role, "run, costs or admin (run)");
  flags.add("--name TEXT", &options->order.name, "A note on what the key is for");
  flags.add("--json", &options->as_json, "Print JSON");
  flags.add_data_dir(options->data_dir);
  return [options] { return manage(*options); };
}

}  // namespace sandfleet
