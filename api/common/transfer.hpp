// Moving files and listings between HTTP and a sandbox or a volume, a piece at a time. Failures throw Refused.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "api/common/call.hpp"
#include "api/http/message.hpp"
#include "backends/files.hpp"

namespace sandfleet {

// A request's `X-Metadata-NAME` headers.
[[nodiscard]] FileMetadata metadata_in(const HttpExchange& exchange);
// Call it after an upload with metadata, which a guest from before an upgrade drops without a word.
[[nodiscard]] Task<> check_metadata_is_kept(HttpExchange& exchange, Files& files, std::string path);

// Gives each event its entry, if its file still exists. `folder` is the one that is watched.
[[nodiscard]] Task<> add_entries(std::vector<FileEvent>& events, Files& files, std::string folder,
                                 std::stop_token stop);

[[nodiscard]] Task<> receive_file(HttpExchange& exchange, Files& files, std::string path);
// The same, with options that do not come from the headers.
[[nodiscard]] Task<> receive_file(HttpExchange& exchange, Files& files, std::string path, UploadOptions options);
[[nodiscard]] Task<HttpResponse> send_file(HttpExchange& exchange, Files& files, std::string path);

// Replies with {"entries": [...]}, or only the list if `is_bare`, in parts if there are many. `to_json` may be called
// on another thread.
[[nodiscard]] Task<HttpResponse> send_listing(HttpExchange& exchange, Files& files, std::string path, int depth,
                                              nlohmann::ordered_json (*to_json)(const FileEntry&),
                                              bool is_bare = false);

// Like `HttpExchange::reserve_reply_memory`, but throws Refused if no memory comes free.
[[nodiscard]] Task<> require_reply_memory(HttpExchange& exchange, std::size_t bytes);

// Reserves reply memory for a cell or a command that has started, and so can no longer be refused. Waits for as long as
// the client does. The program's output is held back meanwhile, so the first 30 s do not count against its timeout.
[[nodiscard]] Task<> await_reply_memory(Call& call, std::size_t bytes);

// The weight, for `offload`, of writing `events` as JSON.
[[nodiscard]] std::size_t events_weight(const std::vector<FileEvent>& events);

}  // namespace sandfleet
