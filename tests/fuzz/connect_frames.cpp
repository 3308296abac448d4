// Frames are taken off a stream whole, and each message is read or refused.
#include "api/common/fields.hpp"
#include "core/connect_frame.hpp"
#include "tests/fuzz/target.hpp"

namespace sandfleet::test {

void fuzz(std::string_view bytes) {
  std::string_view rest = bytes;
  std::string again;
  while (const auto frame = take_connect_frame(rest)) {
    again += connect_frame(frame->message, frame->flags);
    try {
      Fields fields = Fields::parse(frame->message);
      std::ignore = fields.environment("envs");
      std::ignore = fields.seconds("timeout");
      std::ignore = fields.required("path");
    } catch (const Refused& refused) {
      must_hold(!refused.refusal().detail.empty());
    }
  }
  must_hold(again.append(rest) == bytes);
}

}  // namespace sandfleet::test
