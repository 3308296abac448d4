#include "api/ports/links.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/split.hpp>
#include <boost/url/parse.hpp>
#include <charconv>

#include "api/common/large_json.hpp"
#include "api/e2b/adapter.hpp"
#include "api/v1/sandboxes/routes.hpp"
#include "core/timestamp.hpp"
#include "services/sandboxes/long_lived_sandbox.hpp"

namespace sandfleet::ports {
namespace {

using std::chrono::seconds;

constexpr Duration kUsualLife = std::chrono::hours(1);
constexpr Duration kLongestLife = std::chrono::days(7);

// KEY_ID.EXPIRY.SIGNATURE
std::string make_pass(const ApiState& api, const Pass& pass, const std::string& sandbox_secret, int port) {
  const std::int64_t expiry = std::chrono::floor<seconds>(pass.expires.time_since_epoch()).count();
  return fmt::format("{}.{}.{}", pass.key_id, expiry,
                     api.tokens.sign(sandbox_secret, pass.key_id, fmt::format("port {} until {}", port, expiry)));
}

Task<HttpResponse> make_link(Call& call) {
  const auto sandbox = call.named_sandbox();
  Fields fields = co_await read_fields(call.exchange);
  const int port = fields.integer("port", 1, UINT16_MAX).value_or(0);
  require(port != 0, "port", "is required");
  require(port != e2b::kEnvdPort && port != e2b::kInterpreterPort, "port",
          "has no host name, as it stands for E2B's API");
  const Duration life = fields.seconds("ttl_s").value_or(kUsualLife);
  require(life <= kLongestLife, "ttl_s", "must be at most 604800, which is a week");
  const std::string path = fields.text("path").value_or("/");
  require(path.starts_with('/') && boost::urls::parse_origin_form(path).has_value(), "path",
          "must begin with /, and be percent-encoded");
  fields.refuse_the_rest();

  const Pass pass{call.caller.key_id, std::chrono::ceil<seconds>(call.api.clock.wall_time() + life)};
  const std::string url = fmt::format("{}{}{}{}={}", call.api.sandbox_domain.origin_of(sandbox->identity().id, port),
                                      path, path.find('?') == std::string::npos ? '?' : '&', kPassName,
                                      make_pass(call.api, pass, sandbox->identity().secret, port));
  co_return json_reply({{"url", url}, {"expires_at", timestamp(pass.expires)}}, 201);
}

}  // namespace

std::optional<Pass> verify_pass(const ApiState& api, std::string_view text, const std::string& sandbox_secret,
                                int port) {
  const std::size_t dot = text.find('.');
  std::uint32_t expiry = 0;
  if (dot != std::string_view::npos) std::from_chars(text.begin() + dot + 1, text.end(), expiry);
  Pass pass{std::string(text.substr(0, dot)), WallTime(seconds(expiry))};
  if (pass.expires <= api.clock.wall_time() || !api.keys.secret_hash(pass.key_id)) return std::nullopt;
  if (!is_secret(text, make_pass(api, pass, sandbox_secret, port))) return std::nullopt;
  return pass;
}

// The other parameters stay byte for byte, as a server may have signed them.
std::string take_pass(std::string& target) {
  const std::size_t mark = target.find('?');
  if (mark == std::string::npos) return {};
  std::vector<std::string> parameters;
  boost::split(parameters, target.substr(mark + 1), [](char letter) { return letter == '&'; });
  std::string pass;
  std::erase_if(parameters, [&pass, start = std::string(kPassName) + '='](const std::string& parameter) {
    if (parameter.starts_with(start)) pass = parameter.substr(start.size());
    return parameter.starts_with(start);
  });
  target = fmt::format("{}{}{}", target.substr(0, mark), parameters.empty() ? "" : "?", fmt::join(parameters, "&"));
  return pass;
}

HttpResponse welcome(const ApiState& api, const Address& address, std::string_view text, const Pass& pass) {
  const SandboxDomain& domain = api.sandbox_domain;
  // In another site's frame, a browser keeps only a secure cookie.
  const std::string cookie = fmt::format("{}={}; Path=/; HttpOnly; Max-Age={}; {}", kPassName, text,
                                         whole_seconds(pass.expires - api.clock.wall_time()),
                                         domain.is_https ? "Secure; SameSite=None; Partitioned" : "SameSite=Lax");
  return {.status = 302,
          .content_type = "text/plain",
          .headers = {{"Location", domain.origin_of(address.sandbox, address.port) + address.target},
                      {"Set-Cookie", cookie},
                      {"Cache-Control", "no-store"}}};
}

std::vector<Route> link_routes() { return {{"POST", "/v1/sandboxes/*/links", make_link}}; }

}  // namespace sandfleet::ports
