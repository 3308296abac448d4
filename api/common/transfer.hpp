// Moving files and listings between HTTP and a sandbox, a piece at a time. Failures throw Refused.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "api/common/call.hpp"
#include "api/http/message.hpp"
#include "backends/files.hpp"

namespace sandfleet {

[[nodiscard]] Task<> receive_file(HttpExchange& exchange, Files& files, std::string path);
[[nodiscard]] Task<HttpResponse> send_file(HttpExchange& exchange, Files& files, std::string path);

// Replies with {"entries": [...]}, in parts if there are many. `to_json` may be called on another thread.
[[nodiscard]] Task<HttpResponse> send_listing(HttpExchange& exchange, Files& files, std::string path, int depth,
                                              nlohmann::ordered_json (*to_json)(const FileEntry&));

// Like `HttpExchange::reserve_reply_memory`, but throws Refused if no memory comes free.
[[nodiscard]] Task<> require_reply_memory(HttpExchange& exchange, std::size_t bytes);

// Reserves reply memory for a cell or a command that has started, and so can no longer be refused. Waits for as long as
// the client does. The program's output is held back meanwhile, so the first 30 s do not count against its timeout.
[[nodiscard]] Task<> await_reply_memory(Call& call, std::size_t bytes);

// The weight, for `offload`, of writing `events` as JSON.
[[nodiscard]] std::size_t events_weight(const std::vector<FileEvent>& events);

}  // namespace sandfleet
