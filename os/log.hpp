#pragma once

#include <spdlog/common.h>

#include <nlohmann/json_fwd.hpp>

namespace sandfleet {

// Logs a message with structured fields, by which the log can be searched.
void log_event(spdlog::level::level_enum level, std::string_view message, const nlohmann::ordered_json& fields);

}  // namespace sandfleet
