#pragma once

#include <string>

#include "guest/frame.hpp"

namespace sandfleet {

inline constexpr const char* kNoSuchUser = "user: the sandbox has no such user or group";

// The payload of a `failed` frame.
struct Failure {
  // Throws ProtocolError.
  static Failure parse(std::string_view payload) {
    constexpr std::size_t kLongestCause = 4096;
    PayloadReader reader(payload);
    return {static_cast<GuestFailure>(reader.number()), reader.text().substr(0, kLongestCause),
            reader.is_done() ? 0 : static_cast<int>(reader.number())};
  }

  GuestFailure kind = GuestFailure::file;
  std::string cause;
  int error = 0;
};

}  // namespace sandfleet
