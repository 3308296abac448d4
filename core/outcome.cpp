#include "core/outcome.hpp"

#include <array>
#include <utility>

namespace sandfleet {

tl::unexpected<Refusal> refuse(RefusalCode code, std::string detail, int retry_after_s) {
  return tl::make_unexpected(Refusal{code, std::move(detail), retry_after_s});
}

std::string_view name_of(RunStatus status) {
  switch (status) {
    case RunStatus::ok:
      return "ok";
    case RunStatus::error:
      return "error";
    case RunStatus::timeout:
      return "timeout";
    case RunStatus::out_of_memory:
      return "out_of_memory";
    case RunStatus::sandbox_lost:
      return "sandbox_lost";
    case RunStatus::cancelled:
      return "cancelled";
  }
  return {};
}

std::string_view name_of(PlacementReason reason) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"pinned", "committed_host", "above_break_even", "below_break_even",
                                       "local_share", "overflow", "failover", "budget", "max_wait"});
  static_assert(kNames.size() == static_cast<std::size_t>(PlacementReason::max_wait) + 1);
  return kNames.at(static_cast<std::size_t>(reason));
}

std::string_view name_of(RefusalCode code) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"malformed_request", "malformed_json",     "invalid_field",      "unknown_template",  "files_rejected",
       "unauthorized",      "not_found",          "method_not_allowed", "body_too_large",    "headers_too_large",
       "queue_full",        "queue_timeout",      "cancelled",          "internal_error",    "template_unavailable",
       "start_failed",      "ledger_unavailable", "draining",           "sandbox_not_found", "sandbox_paused",
       "sandbox_lost",      "already_exists",     "permission_denied",  "disk_full",         "limit_reached",
       "unsupported",       "budget_exhausted",   "already_run",        "key_reused",        "forbidden",
       "rate_limited",      "tool_blocked",       "unknown_tool",       "invalid_arguments", "tool_unavailable",
       "upstream_failed",   "invalid_result",     "port_closed",        "volume_in_use"});
  static_assert(kNames.size() == static_cast<std::size_t>(RefusalCode::volume_in_use) + 1);
  return kNames.at(static_cast<std::size_t>(code));
}

}  // namespace sandfleet
