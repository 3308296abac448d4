// Moving files between HTTP and a sandbox, a piece at a time. Failures throw Refused.
#pragma once

#include "api/http.hpp"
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

}  // namespace sandfleet
