#include "backends/cloud/rest_provider.hpp"

#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/url/parse.hpp>

#include "async/into.hpp"
#include "backends/channel/archive.hpp"
#include "backends/channel/standby.hpp"
#include "backends/cloud/relay.hpp"
#include "core/calendar.hpp"
#include "core/json_text.hpp"
#include "guest/layout.hpp"
#include "guest/mailbox.hpp"
#include "guest/sealed_message.hpp"
#include "os/environment.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

constexpr const char* kSandboxLabel = "sandfleet_sandbox";
constexpr const char* kTemplateLabel = "sandfleet_template";
constexpr const char* kArchive = "guest.tar.gz";

// Matches by prefix, because Daytona appends its rate limiter's name to Retry-After.
Duration retry_after_in(const HttpReply& reply) {
  long seconds = 0;
  for (const auto& [name, value] : reply.headers) {
    if (name.starts_with("retry-after")) seconds = std::clamp(std::strtol(value.c_str(), nullptr, 10), seconds, 3600L);
  }
  return std::chrono::seconds(seconds);
}

// HOME and USER keep the provider's values, unless the template sets them.
MailboxSetup setup_for(const Template& spec, const std::string& folder) {
  MailboxSetup setup{.key = boost::algorithm::unhex(random_hex(2 * kMessageKeyBytes)),
                     .argv = standby_arguments(spec, folder)};
  setup.argv.insert(setup.argv.begin(), {layout::moved(layout::kGuest, folder), "attach-mailbox"});
  for (const auto& [name, value] : guest_environment(spec)) {
    const bool is_providers = (name == "HOME" || name == "USER") && !spec.env.contains(name);
    if (!is_providers) setup.variables.push_back(fmt::format("{}={}", name, value));
  }
  return setup;
}

// The script unpacks the guest, prints the work folder that the provider chose, and then prints the guest's first
// message.
std::string boot_script(const std::string& folder) {
  return fmt::format(R"(tar -xmozf {0}/{1} -C {0} && {{ [ "$PWD" != / ] && [ -w . ] || cd; }} && pwd && {2} open)",
                     folder, kArchive, layout::moved(layout::kGuest, folder));
}

}  // namespace

RestProvider::RestProvider(const Executor& executor, Clock& clock, ProviderSettings settings)
    : executor_(executor),
      clock_(clock),
      settings_(std::move(settings)),
      key_(boost::trim_copy(environment_variable(settings_.key_variable.c_str()).value_or(""))),
      http_(executor, clock) {
  std::ignore = guest_archive();  // Build the archive now, so that no run has to wait for it.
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
  MailboxSetup setup = setup_for(spec, folders.payload);
  CommandResult booted;
  try {
    co_await await_running(instance, spec, stop);
    if (needs_network_probe() && !spec.has_providers_network()) setup.must_be_blocked = co_await locate_api();
    const std::string encoded_setup = setup.encode();
    std::vector<File> files{{folders.payload + "/" + kArchive, guest_archive()},
                            {folders.payload + "/" + MailboxSetup::kFileName, encoded_setup}};
    co_await upload(instance, std::move(files), stop);
    const Duration deadline = kCommandTime + std::chrono::seconds(5);
    booted = co_await execute(instance, boot_script(folders.payload), deadline, stop);
  } catch (const ProviderError& error) {
    co_return tl::make_unexpected(StartFailure{error.what()});
  }
  if (booted.exit_code == kExitNetworkOpen) {
    co_return tl::make_unexpected(StartFailure{fmt::format("{} did not block the sandbox's network: it reached {}",
                                                           settings_.name, setup.must_be_blocked.host)});
  }
  const std::size_t line_end = booted.output.find('\n');
  if (booted.exit_code != 0 || !booted.output.starts_with('/') || line_end == std::string::npos) {
    co_return tl::make_unexpected(
        StartFailure{fmt::format("the guest did not start in {} on {}: exit code {}: {:.300}", spec.image(),
                                 settings_.name, booted.exit_code, booted.output)});
  }
  folders.work = booted.output.substr(0, line_end);
  MailboxAddress address{std::move(instance), std::move(folders), std::move(setup.key)};
  co_return co_await relay_guest(*this, std::move(address), booted.output.substr(line_end + 1), spec, stop);
}

std::unique_ptr<Sandbox> RestProvider::adopt(SandboxId /*id*/, const Template& spec, const std::string& handle) {
  std::optional<MailboxAddress> address = MailboxAddress::from_handle(handle, settings_);
  return address ? relay_adopted_guest(*this, std::move(*address), spec) : nullptr;
}

// The network probe targets the provider's own API, which is known to be up and belongs to no third party. Daytona's
// lower tiers can reach that API, whereas most other hosts are unreachable for them even without a block.
Task<ProbeTarget> RestProvider::locate_api() const {
  using Tcp = asio::ip::tcp;
  const auto url = boost::urls::parse_uri(settings_.api_url);
  if (!url) fail(Kind::refused, "its api_url is not a URL");
  const std::string host = url->host_address();
  const std::string port = url->has_port() ? std::string(url->port()) : "80";  // The probe speaks plain HTTP.
  Tcp::resolver resolver(co_await asio::this_coro::executor);
  boost::system::error_code error;
  const auto found = co_await resolver.async_resolve(host, port, into(error));
  if (error || found.empty())
    fail(Kind::refused, fmt::format("cannot look up {} to probe the network block: {}", host, error.message()));
  Tcp::endpoint address = *found.begin();
  for (const auto& each : found) {
    if (!address.address().is_v4()) address = each;  // Few sandboxes have IPv6.
  }
  co_return ProbeTarget{host, std::string(reinterpret_cast<const char*>(address.data()), address.size())};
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

AsyncCall RestProvider::call_inside(const Instance& instance, std::string_view path, Duration deadline) {
  return {.method = "POST",
          .url = instance.url + std::string(path),
          .headers = instance.headers,
          .may_be_repeated = false,  // A refused retry would hide that the first try was carried out.
          .most_reply_bytes = kMiB,
          .deadline = deadline,
          .reply_expected_within = deadline};  // A command may wait for a message.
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

// A 503 means that nothing was created. Treating it as `unclear` would charge for sandboxes throughout an outage.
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
