#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "cli/daemon_address.hpp"
#include "core/process.hpp"

// The commands' calls to a daemon. A refusal is thrown, with its `detail`.
namespace sandfleet {

[[nodiscard]] nlohmann::json get_json(const DaemonAddress& daemon, const std::string& path);

// Streams the run's raw output to `on_output`, and returns its result.
[[nodiscard]] nlohmann::json stream_run(const DaemonAddress& daemon, nlohmann::json request,
                                        const std::function<void(OutputStream, std::string_view)>& on_output,
                                        const std::function<bool()>& should_abort = {});

}  // namespace sandfleet
