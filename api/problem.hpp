#pragma once

#include <map>
#include <string_view>

#include "api/http.hpp"
#include "core/outcome.hpp"

namespace sandfleet {

// A refusal as application/problem+json.
[[nodiscard]] int http_status_of(RefusalCode code);

[[nodiscard]] HttpResponse problem(const Refusal& refusal, const std::map<std::string, std::string>& members = {});

}  // namespace sandfleet
