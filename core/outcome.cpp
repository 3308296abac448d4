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
  switch (code) {
    case RefusalCode::malformed_request:
      return "malformed_request";
    case RefusalCode::malformed_json:
      return "malformed_json";
    case RefusalCode::invalid_field:
      return "invalid_field";
    case RefusalCode::unknown_template:
      return "unknown_template";
    case RefusalCode::files_rejected:
      return "files_rejected";
    case RefusalCode::unauthorized:
      return "unauthorized";
    case RefusalCode::not_found:
      return "not_found";
    case RefusalCode::method_not_allowed:
      return "method_not_allowed";
    case RefusalCode::body_too_large:
      return "body_too_large";
    case RefusalCode::headers_too_large:
      return "headers_too_large";
    case RefusalCode::queue_full:
      return "queue_full";
    case RefusalCode::queue_timeout:
      return "queue_timeout";
    case RefusalCode::cancelled:
      return "cancelled";
    case RefusalCode::internal_error:
      return "internal_error";
    case RefusalCode::template_unavailable:
      return "template_unavailable";
    case RefusalCode::start_failed:
      return "start_failed";
    case RefusalCode::ledger_unavailable:
      return "ledger_unavailable";
    case RefusalCode::draining:
      return "draining";
    case RefusalCode::sandbox_not_found:
      return "sandbox_not_found";
    case RefusalCode::sandbox_paused:
      return "sandbox_paused";
    case RefusalCode::sandbox_lost:
      return "sandbox_lost";
    case RefusalCode::already_exists:
      return "already_exists";
    case RefusalCode::permission_denied:
      return "permission_denied";
    case RefusalCode::disk_full:
      return "disk_full";
    case RefusalCode::limit_reached:
      return "limit_reached";
    case RefusalCode::unsupported:
      return "unsupported";
    case RefusalCode::budget_exhausted:
      return "budget_exhausted";
    case RefusalCode::already_run:
      return "already_run";
    case RefusalCode::key_reused:
      return "key_reused";
  }
  return {};
}

}  // namespace sandfleet
