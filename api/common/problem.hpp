#pragma once

#include <map>
#include <string_view>

#include "api/http/message.hpp"
#include "core/outcome.hpp"

namespace sandfleet {

[[nodiscard]] int http_status_of(RefusalCode code);

// A refusal as application/problem+json.
[[nodiscard]] HttpResponse problem(const Refusal& refusal, const std::map<std::string, std::string>& members = {});

// The same, or the stream's last event once the reply has begun.
[[nodiscard]] HttpResponse problem_for(const HttpExchange& exchange, const Refusal& refusal);

}  // namespace sandfleet
