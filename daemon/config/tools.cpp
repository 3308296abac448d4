#include "daemon/config/tools.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <nlohmann/json.hpp>

#include "core/json_text.hpp"
#include "services/tools/schema.hpp"
#include "services/tools/templating.hpp"

namespace sandfleet {
namespace {

const Template* find_template(const Config& config, const std::string& name) {
  const auto found = std::ranges::find(config.templates, name, &Template::name);
  return found == config.templates.end() ? nullptr : &*found;
}

// The name without case or punctuation, by which look-alike names are found.
std::string spelling_of(std::string name) {
  std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return boost::to_lower_copy(name);
}

// Reads one tool's table, over the built-in tool of that name if there is one. It lives only for that.
class ToolReader {
 public:
  ToolReader(ConfigTable table, const Config& config, Tool& tool)
      : table_(std::move(table)), config_(config), tool_(tool) {}

  void read() {
    const bool is_built_in = tool_.schema != nullptr;
    tool_.is_blocked = table_.flag("blocked").value_or(false);
    tool_.description = table_.text("description").value_or(tool_.description);
    table_.read_count("max_result_bytes", tool_.most_result_bytes, 16, 32 * kMiB);
    if (table_.has("timeout_s")) table_.read_seconds("timeout_s", tool_.timeout.emplace(), 0.001);
    if (tool_.uses_session_sandbox) return table_.refuse_unknown_keys();

    if (!is_built_in && !table_.has("effects") && !tool_.is_blocked) {
      table_.fail("effects",
                  fmt::format("is required: [] for a read-only HTTP call, or any of {}", fmt::join(kEffects, ", ")));
    }
    tool_.effects = table_.list("effects").value_or(tool_.effects);
    for (const std::string& effect : tool_.effects) {
      if (std::ranges::count(kEffects, effect) == 0)
        table_.fail("effects", fmt::format("there is no \"{}\"; there are: {}", effect, fmt::join(kEffects, ", ")));
    }
    tool_.is_result_json = table_.choice("result", {"text", "json"}) == "json";
    if (const auto schema = table_.json("schema"))
      checked("schema", [&] { tool_.schema = std::make_shared<const Schema>(*schema); });
    if (!tool_.is_direct()) read_sandboxed();
    if (tool_.is_direct() && (table_.has("effects") || !tool_.is_blocked)) read_direct();
    settle_schema();
    table_.refuse_unknown_keys();
  }

 private:
  void checked(std::string_view key, const std::function<void()>& step) const {
    try {
      step();
    } catch (const std::invalid_argument& error) {
      table_.fail(key, error.what());
    } catch (const Refused& error) {
      table_.fail(key, error.what());
    }
  }

  void check_secret(std::string_view key, const std::string& name) const {
    const auto is_its_key = [&](const CloudConfig& cloud) { return cloud.provider.key_variable == name; };
    if (name == "SANDFLEET_API_KEY" || std::ranges::any_of(config_.clouds, is_its_key))
      table_.fail(key, name + " is the daemon's own, and no tool may have it");
  }

  void check_secrets_in(std::string_view key, std::string_view text) const {
    std::ignore = fill_secrets(text, [&](const std::string& name) {
      check_secret(key, name);
      return name;
    });
  }

  void read_direct() {
    for (const char* key : {"template", "command", "program", "secrets"}) {
      if (table_.has(key)) table_.fail(key, "is for a sandbox, which takes at least one effect");
    }
    tool_ = {tool_.name,
             tool_.description,
             tool_.is_blocked,
             {},
             table_.has("schema") ? tool_.schema : nullptr,
             tool_.is_result_json,
             tool_.most_result_bytes,
             tool_.timeout};
    if (!table_.has("url")) table_.fail("effects", "a tool with none is an HTTP call, and needs a url");
    tool_.url = table_.text("url").value_or("");
    checked("url", [&] { placeholders_ = placeholders_in_url(tool_.url); });
    check_secrets_in("url", tool_.url);
    tool_.method = table_.choice("method", {"GET", "POST"}).value_or(table_.has("body") ? "POST" : "GET");
    if (const auto body = table_.json("body")) {
      if (tool_.method != "POST") table_.fail("body", "goes with POST");
      checked("body", [&] {
        std::ranges::copy(placeholders_in_body(or_throw(parse_json(*body))), std::back_inserter(placeholders_));
      });
      tool_.body = *body;
    }
    passes_all_arguments_ = tool_.method == "POST" && tool_.body.empty();
    ConfigTable headers = table_.table("headers");
    for (const std::string& name : headers.keys()) {
      const std::string& value = tool_.headers[name] = headers.text(name).value_or("");
      if (!is_plain_name(name) || value.find_first_of("\r\n") != std::string::npos)
        headers.fail(name, "is not a valid header");
      check_secrets_in("headers", value);
    }
  }

  void read_sandboxed() {
    if (table_.has("url")) table_.fail("url", "is for a direct call, which has effects = []");
    tool_.template_name = table_.text("template").value_or(tool_.template_name);
    if (tool_.template_name.empty()) table_.fail("effects", "a tool with any runs in a sandbox, and needs a template");
    const Template* spec = find_template(config_, tool_.template_name);
    if (spec == nullptr && !tool_.is_blocked)
      table_.fail("template", fmt::format("there is no template \"{}\"", tool_.template_name));
    if (spec != nullptr && tool_.timeout > spec->limits.timeout)
      table_.fail("timeout_s", "is more than its template's");
    read_program(spec);

    tool_.secrets = table_.list("secrets").value_or(tool_.secrets);
    for (const std::string& name : tool_.secrets) {
      if (!is_variable_name(name) || is_read_only_at_start(name))
        table_.fail("secrets", "must be names of variables, and not ones that a runtime reads at its start");
      check_secret("secrets", name);
    }
    const bool is_accepted = table_.flag("secrets_visible_to_code").value_or(false);
    if (!tool_.secrets.empty() && tool_.has_effect(kExecutesCode) && !is_accepted) {
      table_.fail(
          "secrets",
          "masking cannot hide one from the caller's own code: accept that with secrets_visible_to_code = true");
    }
  }

  void read_program(const Template* spec) {
    if (table_.has("command") && table_.has("program")) table_.fail("program", "cannot go with command");
    if (table_.has("command") || table_.has("program")) {
      tool_.command = table_.list("command").value_or(std::vector<std::string>());
      tool_.program = table_.text("program").value_or("");
      tool_.gives_page = false;
      if (!table_.has("schema")) tool_.schema = nullptr;
      checked("command", [&] { placeholders_ = placeholders_in_command(tool_.command); });
    }
    if (!tool_.command.empty() || !tool_.program.empty()) return;
    if (tool_.has_effect(kExecutesCode)) {
      if (!tool_.schema) tool_.schema = schema_for_code();
      placeholders_.push_back({"code"});
      return;
    }
    if (!tool_.has_effect(kBrowses) || spec == nullptr || std::ranges::count(spec->preload, "sandfleet_browser") == 0) {
      table_.fail("effects", "without executes_code, a tool needs a command or a program");
    }
    const std::vector<Tool> built_in = built_in_tools({});
    const Tool& browse = *std::ranges::find(built_in, true, &Tool::gives_page);
    tool_.program = browse.program;
    tool_.gives_page = true;
    if (!tool_.schema) tool_.schema = browse.schema;
  }

  void settle_schema() {
    std::vector<std::string> used;
    std::ranges::transform(placeholders_, std::back_inserter(used), &Placeholder::name);
    if (!tool_.schema && tool_.is_direct() && passes_all_arguments_)
      table_.fail("method", "POST needs a body or a schema, which says what a caller may send");
    if (!tool_.schema) tool_.schema = schema_for(used);
    const std::vector<std::string> declared = tool_.schema->properties();
    for (const auto& [name, may_be_absent] : placeholders_) {
      if (std::ranges::count(declared, name) == 0) table_.fail("schema", "lacks the property " + name);
      if (!may_be_absent && !tool_.schema->demands(name)) table_.fail("schema", "must have " + name + " as required");
    }
    for (const std::string& name : declared) {
      if (tool_.is_direct() && !passes_all_arguments_ && std::ranges::count(used, name) == 0) {
        table_.fail("schema", fmt::format("has {0}, but no {{{0}}} says where it goes", name));
      }
    }
  }

  ConfigTable table_;
  const Config& config_;
  Tool& tool_;
  std::vector<Placeholder> placeholders_;
  bool passes_all_arguments_ = false;
};

std::vector<std::string> read_origins(ConfigTable& mcp) {
  std::vector<std::string> origins = mcp.list("allowed_origins").value_or(std::vector<std::string>());
  for (std::string& origin : origins) {
    boost::to_lower(origin);
    const std::size_t scheme_end = origin.find("://");
    const std::string host = scheme_end == std::string::npos ? "" : origin.substr(scheme_end + 3);
    if (scheme_end == 0 || host.empty() || host.find_first_of("/*?#@ ") != std::string::npos)
      mcp.fail("allowed_origins", "an origin is a scheme, a host and perhaps a port, such as https://app.example.com");
  }
  return origins;
}

}  // namespace

ToolSettings read_tools(ConfigTable tools, ConfigTable mcp, const Config& config) {
  const std::string session_template = mcp.text("template").value_or("workspace");
  if (mcp.has("template") && find_template(config, session_template) == nullptr)
    mcp.fail("template", "there is no template of that name");
  ToolSettings settings{built_in_tools(session_template)};
  mcp.read_seconds("idle_s", settings.session_idle, 1);
  mcp.read_count("one_call_sandboxes", settings.one_call_sandboxes, 1, 1'000'000);
  settings.mcp_origins = read_origins(mcp);
  mcp.refuse_unknown_keys();

  for (const std::string& name : tools.keys()) {
    if (!is_plain_name(name)) tools.fail(name, "a name has up to 64 letters, digits, '.', '_' and '-'");
    const auto found = std::ranges::find(settings.tools, name, &Tool::name);
    const auto twin =
        std::ranges::find(settings.tools, spelling_of(name), [](const Tool& tool) { return spelling_of(tool.name); });
    // A misspelt name would make a new tool. If the table was meant to block a built-in tool, that one would stay open.
    if (found == settings.tools.end() && twin != settings.tools.end())
      tools.fail(name, "is too like " + twin->name + " to be another tool");
    ToolReader(tools.table(name), config,
               found != settings.tools.end() ? *found : settings.tools.emplace_back(Tool{name}))
        .read();
  }
  std::erase_if(settings.tools, [&](const Tool& tool) {
    return !tool.is_blocked && !tool.is_direct() && find_template(config, tool.template_name) == nullptr;
  });
  return settings;
}

}  // namespace sandfleet
