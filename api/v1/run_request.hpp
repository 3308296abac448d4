#pragma once

#include <string_view>

#include "core/run.hpp"

namespace sandfleet {

struct RunCall {
  RunRequest request;
  bool stream = false;
};

// Reads the body of POST /v1/runs. A refusal names the field.
[[nodiscard]] OrRefusal<RunCall> parse_run_call(std::string_view body);

}  // namespace sandfleet
