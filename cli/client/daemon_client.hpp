#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "core/process.hpp"
#include "daemon/address.hpp"

// The command line's calls to a daemon. A refusal is thrown as std::runtime_error, with the refusal's `detail`.
namespace sandfleet {

[[nodiscard]] nlohmann::json get_json(const DaemonAddress& daemon, const std::string& path);

// Returns null for a reply without a body.
nlohmann::json send_json(const DaemonAddress& daemon, const std::string& method, const std::string& path,
                         const nlohmann::json& body);

// The path of a long-lived sandbox's routes. Throws if `id` cannot be an id, as it might then lead to another route.
[[nodiscard]] std::string sandbox_path(const std::string& id);

// Sends a file's bytes to a route of the file API, or gets them from it piece by piece.
void put_bytes(const DaemonAddress& daemon, const std::string& path, std::string bytes);
void get_bytes(const DaemonAddress& daemon, const std::string& path, std::function<void(std::string_view)> on_bytes);

struct StreamListener {
  std::function<void(OutputStream, std::string_view)> on_output;
  std::function<bool()> should_abort;     // Asked while the call waits. True ends the call with an exception.
  std::function<void(int pid)> on_start;  // Only a command reports its start. A run does not.
};

// Streams the raw output of a run or a command, and returns its result.
[[nodiscard]] nlohmann::json stream_call(const DaemonAddress& daemon, const std::string& path, nlohmann::json request,
                                         const StreamListener& listener);

}  // namespace sandfleet
