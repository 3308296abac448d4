#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "core/process.hpp"
#include "daemon/address.hpp"

// The commands' calls to a daemon. A refusal is thrown, with its `detail`.
namespace sandfleet {

[[nodiscard]] nlohmann::json get_json(const DaemonAddress& daemon, const std::string& path);

// Gives null for a reply without a body.
nlohmann::json send_json(const DaemonAddress& daemon, const std::string& method, const std::string& path,
                         const nlohmann::json& body);

struct StreamListener {
  std::function<void(OutputStream, std::string_view)> on_output;
  std::function<bool()> should_abort;
  std::function<void(int pid)> on_start;
};

// Streams the raw output of a run or a command, and returns its result.
[[nodiscard]] nlohmann::json stream_call(const DaemonAddress& daemon, const std::string& path, nlohmann::json request,
                                         const StreamListener& listener);

}  // namespace sandfleet
