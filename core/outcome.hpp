#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

namespace sandfleet {

enum class RunStatus : std::uint8_t { ok, error, timeout, out_of_memory, sandbox_lost, cancelled };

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

[[nodiscard]] std::string_view name_of(RunStatus status);
[[nodiscard]] std::string_view name_of(RefusalCode code);

}  // namespace sandfleet
