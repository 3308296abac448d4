#pragma once

#include <map>
#include <string>

#include "api/http/message.hpp"
#include "core/outcome.hpp"

namespace sandfleet {

[[nodiscard]] int http_status_of(RefusalCode code);

// A refusal as application/problem+json. `members` are added to the JSON object.
[[nodiscard]] HttpResponse problem(const Refusal& refusal, const std::map<std::string, std::string>& members = {});

}  // namespace sandfleet
