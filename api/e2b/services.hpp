// The routes of each of E2B's services. All but the control API's are given `Call::sandbox`.
#pragma once

#include "api/common/call.hpp"
#include "backends/files.hpp"

namespace sandfleet::e2b {

// The files of `Call::sandbox`, for the user that a request names.
[[nodiscard]] std::shared_ptr<Files> files_as(const Call& call, const std::string& user);

[[nodiscard]] std::vector<Route> control_routes();
[[nodiscard]] std::vector<Route> process_routes();
[[nodiscard]] std::vector<Route> filesystem_routes();
[[nodiscard]] std::vector<Route> transfer_routes();
[[nodiscard]] std::vector<Route> metrics_routes();
[[nodiscard]] std::vector<Route> interpreter_routes();

}  // namespace sandfleet::e2b
