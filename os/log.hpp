#pragma once

#include <spdlog/common.h>

#include <nlohmann/json_fwd.hpp>

namespace sandfleet {

// A line with fields of its own, for what a log is searched by.
void log_event(spdlog::level::level_enum level, std::string_view message, const nlohmann::ordered_json& fields);

}  // namespace sandfleet
