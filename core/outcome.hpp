// How a request ends: a run's status, the reason for its placement, or a refusal.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

namespace sandfleet {

enum class RunStatus : std::uint8_t { ok, error, timeout, out_of_memory, sandbox_lost, cancelled };
inline constexpr RunStatus kLastRunStatus = RunStatus::cancelled;

// Why a lease went to its backend. docs/placement.md describes each.
enum class PlacementReason : std::uint8_t {
  pinned,
  committed_host,
  above_break_even,
  below_break_even,
  local_share,
  overflow,
  failover,
  budget,
  max_wait
};
inline constexpr PlacementReason kLastPlacementReason = PlacementReason::max_wait;

// The names are the API's `code` values.
enum class RefusalCode : std::uint8_t {
  malformed_request,
  malformed_json,
  invalid_field,
  unknown_template,
  files_rejected,
  unauthorized,
  not_found,
  method_not_allowed,
  body_too_large,
  headers_too_large,
  queue_full,
  queue_timeout,
  cancelled,
  internal_error,
  template_unavailable,
  start_failed,
  ledger_unavailable,
  draining,
  sandbox_not_found,
  sandbox_paused,
  sandbox_lost,
  already_exists,
  permission_denied,
  disk_full,
  limit_reached,
  unsupported,
  budget_exhausted,
  already_run,
  key_reused,
  forbidden,
  rate_limited,
  tool_blocked,
  unknown_tool,
  invalid_arguments,
  tool_unavailable,
  upstream_failed,
  invalid_result,
  port_closed,
  volume_in_use,
};

// Why a request was not served.
struct Refusal {
  RefusalCode code = RefusalCode::internal_error;
  std::string detail;
  int retry_after_s = 0;  // 0 when trying again would not help.
};

template <typename T>
using OrRefusal = tl::expected<T, Refusal>;

[[nodiscard]] tl::unexpected<Refusal> refuse(RefusalCode code, std::string detail, int retry_after_s = 0);

// A refusal as an exception, for code that is many calls below the handler which answers the request.
class Refused : public std::runtime_error {
 public:
  explicit Refused(const Refusal& refusal)
      : std::runtime_error(refusal.detail), code_(refusal.code), retry_after_s_(refusal.retry_after_s) {}
  Refused(RefusalCode code, const std::string& detail) : Refused(Refusal{code, detail}) {}

  [[nodiscard]] RefusalCode code() const { return code_; }
  [[nodiscard]] Refusal refusal() const { return {code_, what(), retry_after_s_}; }

 private:
  RefusalCode code_;
  int retry_after_s_;
};

template <typename T>
T or_throw(OrRefusal<T> result) {
  if (!result) throw Refused(result.error());
  return std::move(*result);
}

inline void or_throw(OrRefusal<void> result) {
  if (!result) throw Refused(result.error());
}

inline void throw_if_cancelled(const std::stop_token& request) {
  if (request.stop_requested()) throw Refused(RefusalCode::cancelled, "the request was cancelled");
}

[[nodiscard]] std::string_view name_of(RunStatus status);
[[nodiscard]] std::string_view name_of(PlacementReason reason);
[[nodiscard]] std::string_view name_of(RefusalCode code);

}  // namespace sandfleet
