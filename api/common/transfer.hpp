// Moving files and listings between HTTP and a sandbox, a piece at a time. Failures throw Refused.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "api/common/call.hpp"
#include "api/http/message.hpp"
#include "backends/files.hpp"

namespace sandfleet {

// A request's body, with its Content-Encoding undone.
class BodyReader {
 public:
  explicit BodyReader(HttpExchange& exchange);
  ~BodyReader();

  // Empty at the end.
  [[nodiscard]] Task<std::string> read();

 private:
  class Gunzip;

  HttpExchange& exchange_;
  std::unique_ptr<Gunzip> gunzip_;
};

[[nodiscard]] Task<> receive_file(HttpExchange& exchange, Files& files, std::string path);
[[nodiscard]] Task<HttpResponse> send_file(HttpExchange& exchange, Files& files, std::string path);

// Replies with {"entries": [...]}, in parts if there are many. `to_json` may be called on another thread.
[[nodiscard]] Task<HttpResponse> send_listing(HttpExchange& exchange, Files& files, std::string path, int depth,
                                              nlohmann::ordered_json (*to_json)(const FileEntry&));

// As `HttpExchange::reserve_reply_memory`, but it throws Refused if there is none to be had.
[[nodiscard]] Task<> require_reply_memory(HttpExchange& exchange, std::size_t bytes);

// The same for a cell or a command that has started, and so cannot be refused: it waits for as long as the client does.
// Its output is held back meanwhile, so the first half minute does not count against the sandbox's timeouts.
[[nodiscard]] Task<> await_reply_memory(Call& call, std::size_t bytes);

// The weight, for `offload`, of writing these as JSON.
[[nodiscard]] std::size_t events_weight(const std::vector<FileEvent>& events);

}  // namespace sandfleet
