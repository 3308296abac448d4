#include "api/http/problem.hpp"

#include <nlohmann/json.hpp>

#include "core/json_text.hpp"

namespace sandfleet {
namespace {

std::pair<int, const char*> http_status(RefusalCode code) {
  switch (code) {
    case RefusalCode::malformed_request:
    case RefusalCode::malformed_json:
    case RefusalCode::invalid_field:
    case RefusalCode::unknown_template:
    case RefusalCode::files_rejected:
    case RefusalCode::unsupported:
    case RefusalCode::invalid_arguments:
      return {400, "Bad Request"};
    case RefusalCode::unauthorized:
      return {401, "Unauthorized"};
    case RefusalCode::permission_denied:
    case RefusalCode::forbidden:
    case RefusalCode::tool_blocked:
    case RefusalCode::unknown_tool:
      return {403, "Forbidden"};
    case RefusalCode::not_found:
    case RefusalCode::sandbox_not_found:
      return {404, "Not Found"};
    case RefusalCode::method_not_allowed:
      return {405, "Method Not Allowed"};
    case RefusalCode::already_exists:
    case RefusalCode::already_run:
    case RefusalCode::sandbox_paused:
    case RefusalCode::volume_in_use:
      return {409, "Conflict"};
    case RefusalCode::key_reused:
      return {422, "Unprocessable Content"};
    case RefusalCode::sandbox_lost:
      return {410, "Gone"};
    case RefusalCode::disk_full:
      return {507, "Insufficient Storage"};
    case RefusalCode::body_too_large:
      return {413, "Content Too Large"};
    case RefusalCode::budget_exhausted:
    case RefusalCode::rate_limited:
    case RefusalCode::limit_reached:
    case RefusalCode::queue_full:
    case RefusalCode::queue_timeout:
      return {429, "Too Many Requests"};
    case RefusalCode::headers_too_large:
      return {431, "Request Header Fields Too Large"};
    case RefusalCode::upstream_failed:
    case RefusalCode::invalid_result:
    case RefusalCode::port_closed:
      return {502, "Bad Gateway"};
    case RefusalCode::cancelled:
    case RefusalCode::tool_unavailable:
    case RefusalCode::template_unavailable:
    case RefusalCode::start_failed:
    case RefusalCode::ledger_unavailable:
    case RefusalCode::draining:
      return {503, "Service Unavailable"};
    case RefusalCode::internal_error:
      break;
  }
  return {500, "Internal Server Error"};
}

}  // namespace

int http_status_of(RefusalCode code) { return http_status(code).first; }

HttpResponse problem(const Refusal& refusal, const std::map<std::string, std::string>& members) {
  const auto [status, title] = http_status(refusal.code);
  nlohmann::ordered_json body{
      {"status", status}, {"title", title}, {"code", name_of(refusal.code)}, {"detail", refusal.detail}};
  for (const auto& [name, value] : members) body[name] = value;
  HttpResponse response{status, "application/problem+json", to_text(body)};
  if (refusal.retry_after_s > 0) response.headers.emplace_back("Retry-After", std::to_string(refusal.retry_after_s));
  if (refusal.code == RefusalCode::unauthorized) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

}  // namespace sandfleet
