#pragma once

#include <memory>
#include <string>

#include "api/http/message.hpp"

namespace sandfleet {

// Reads an upload a piece at a time, and undoes its Content-Encoding. A handler that has called `leave_body_unread`
// keeps a decoder as a local variable. The constructor and `read` throw Refused.
class BodyDecoder {
 public:
  explicit BodyDecoder(HttpExchange& exchange);
  ~BodyDecoder();

  // Returns an empty string at the end of the body.
  [[nodiscard]] Task<std::string> read();

 private:
  class Gunzip;

  HttpExchange& exchange_;
  std::unique_ptr<Gunzip> gunzip_;  // Null if the body is not compressed.
};

}  // namespace sandfleet
