#include "backends/cloud/rest_provider.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "backends/cloud/relay.hpp"
#include "backends/guest/archive.hpp"
#include "backends/guest/standby.hpp"
#include "core/calendar.hpp"
#include "core/json_text.hpp"
#include "os/environment.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

constexpr const char* kSandboxLabel = "sandfleet_sandbox";
constexpr const char* kTemplateLabel = "sandfleet_template";
constexpr const char* kArchive = "guest.tar.gz";

std::string shell_word(const std::string& text) { return "'" + boost::replace_all_copy(text, "'", R"('\'')") + "'"; }

// Daytona ends the header's name with that of its limiter.
Duration retry_after_in(const HttpReply& reply) {
  long seconds = 0;
  for (const auto& [name, value] : reply.headers) {
    if (name.starts_with("retry-after")) seconds = std::clamp(std::strtol(value.c_str(), nullptr, 10), seconds, 3600L);
  }
  return std::chrono::seconds(seconds);
}

// Prints the work folder, and then the guest's first message. The user and the folder are the provider's.
std::string boot_script(const Template& spec, const std::string& folder) {
  Environment environment = guest_environment(spec);
  for (const char* name : {"HOME", "USER"}) {
    if (!spec.env.contains(name)) environment.erase(name);
  }
  std::vector<std::string> words;
  for (const auto& [name, value] : environment) words.push_back(shell_word(fmt::format("{}={}", name, value)));
  const std::string guest = layout::moved(layout::kGuest, folder);
  words.insert(words.end(), {guest, "open", guest, "attach"});
  std::ranges::transform(standby_arguments(spec, folder), std::back_inserter(words), shell_word);
  return fmt::format(R"(tar -xmozf {0}/{1} -C {0} && {{ [ "$PWD" != / ] && [ -w . ] || cd; }} && pwd && env {2})",
                     folder, kArchive, fmt::join(words, " "));
}

}  // namespace

RestProvider::RestProvider(const Executor& executor, Clock& clock, ProviderSettings settings)
    : clock_(clock),
      settings_(std::move(settings)),
      key_(boost::trim_copy(environment_variable(settings_.key_variable.c_str()).value_or(""))),
      http_(executor, clock) {
  std::ignore = guest_archive();  // Packed now, and not while runs are served.
}

std::optional<std::string> RestProvider::find_obstacle(const Template& spec) const {
  if (key_.empty()) return fmt::format("the variable {} holds no key for {}", settings_.key_variable, settings_.name);
  if (spec.image().empty()) return "it names no image." + settings_.name;
  if (spec.needs_host_folders() || !spec.mounts.empty()) return "a cloud cannot have its root, packages or mounts";
  return std::nullopt;
}

Task<OrStartFailure<std::unique_ptr<Sandbox>>> RestProvider::connect(Instance instance, const Template& spec,
                                                                     std::stop_token stop) {
  Folders folders{.payload = "/tmp/.sandfleet-" + random_hex(8)};
  CommandResult booted;
  try {
    co_await await_running(instance, spec, stop);
    co_await upload(instance, folders.payload + "/" + kArchive, guest_archive(), stop);
    booted = co_await execute(instance, boot_script(spec, folders.payload), stop);
  } catch (const ProviderError& error) {
    co_return tl::make_unexpected(StartFailure{error.what()});
  }
  const std::size_t line_end = booted.output.find('\n');
  if (booted.exit_code != 0 || !booted.output.starts_with('/') || line_end == std::string::npos) {
    co_return tl::make_unexpected(
        StartFailure{fmt::format("the guest did not start in {} on {}: exit code {}: {:.300}", spec.image(),
                                 settings_.name, booted.exit_code, booted.output)});
  }
  folders.work = booted.output.substr(0, line_end);
  co_return co_await relay_guest(*this, std::move(instance), std::move(folders), booted.output.substr(line_end + 1),
                                 spec, stop);
}

nlohmann::json RestProvider::labels_for(SandboxId id, const Template& spec) const {
  return {
      {kInstallationLabel, settings_.installation}, {kSandboxLabel, std::to_string(id)}, {kTemplateLabel, spec.name}};
}

bool RestProvider::read_labels(const Json& labels, Instance& instance) const {
  instance.sandbox = std::strtoll(text_in(labels, kSandboxLabel).c_str(), nullptr, 10);
  instance.template_name = text_in(labels, kTemplateLabel).substr(0, 64);
  const std::string owner = text_in(labels, kInstallationLabel);
  instance.is_anothers = !owner.empty() && owner != settings_.installation;
  return owner == settings_.installation;
}

AsyncCall RestProvider::call_inside(const Instance& instance, std::string_view path) {
  return {.method = "POST",
          .url = instance.url + std::string(path),
          .headers = instance.headers,
          .may_be_repeated = false,  // Or a refusal of the second try would hide that the first was carried out.
          .most_reply_bytes = kMiB,
          .deadline = kCommandTime + std::chrono::seconds(5)};
}

Task<HttpReply> RestProvider::send(AsyncCall call, std::stop_token stop) {
  if (key_.empty()) fail(Kind::refused, "there is no key in " + settings_.key_variable);
  const auto breaks_line = [](const std::string& header) { return header.find_first_of("\r\n") != std::string::npos; };
  if (std::ranges::any_of(call.headers, breaks_line)) fail(Kind::refused, "a key or token has a line break in it");
  try {
    co_return co_await http_.call(std::move(call), std::move(stop));
  } catch (const TransportError& error) {
    fail(error.may_have_arrived() ? Kind::unclear : Kind::refused, fmt::format("no answer: {}", error.what()));
  }
}

void RestProvider::check(const HttpReply& reply) const {
  if (reply.status >= 200 && reply.status < 300) return;
  const std::string cause = fmt::format("HTTP {}: {}", reply.status, text_in(parse(reply.body), "message"));
  if (reply.status == 404) fail(Kind::gone, cause);
  if (reply.status == 429) fail(Kind::throttled, cause, retry_after_in(reply));
  fail(reply.status < 500 && reply.status != 408 ? Kind::refused : Kind::unclear, cause);
}

nlohmann::json RestProvider::json_of(const HttpReply& reply) const {
  check(reply);
  Json json = parse(reply.body);
  if (!json.is_structured()) fail(Kind::unclear, "its reply is not JSON");
  return json;
}

// A provider that says it is unavailable has made nothing. Taking that for unclear would charge for a whole outage.
nlohmann::json RestProvider::json_of_creation(const HttpReply& reply) const {
  if (reply.status == 503) fail(Kind::refused, "HTTP 503: " + text_in(parse(reply.body), "message"));
  return json_of(reply);
}

void RestProvider::fail(Kind kind, std::string_view cause, Duration retry_after) const {
  // A server may quote the key that it refuses.
  const std::string masked = boost::replace_all_copy(std::string(cause), key_, "[the key]");
  throw ProviderError(kind, fmt::format("{}: {:.300}", settings_.name, masked), retry_after);
}

const nlohmann::json& RestProvider::field(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

std::string RestProvider::text_in(const Json& object, const char* name) {
  const Json& value = field(object, name);
  return value.is_string() ? value.get<std::string>() : "";
}

double RestProvider::number_in(const Json& object, const char* name) {
  const Json& value = field(object, name);
  return value.is_number() ? std::clamp(value.get<double>(), -1e7, 1e7) : 0;
}

std::optional<WallTime> RestProvider::time_in(const Json& object, const char* name) {
  constexpr std::size_t kMicrosecondsEnd = std::size("2026-01-01T00:00:00.000000") - 1;
  std::string text = text_in(object, name);
  if (text.size() > kMicrosecondsEnd && text.ends_with('Z')) text.replace(kMicrosecondsEnd, text.size(), "Z");
  const std::optional<Period> time = Calendar().parse(text);
  return time ? std::optional(time->start) : std::nullopt;
}

nlohmann::json RestProvider::parse(std::string_view text) {
  constexpr JsonLimits kLimits{.depth = 32, .values = 200'000};
  return parse_json(text, kLimits).value_or(Json());
}

}  // namespace sandfleet
