#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "services/tools/secret_forms.hpp"

namespace sandfleet {

// For `offload`: masking reads a text many times, once for each way in which a secret may be written.
inline constexpr std::size_t kMaskingWeightPerByte = 16;

// The daemon's variables that one call was given, and their removal from what comes back.
class Secrets {
 public:
  enum class Cut : std::uint8_t { nowhere, at_end, at_start };

  // Throws Refused if it is not set.
  [[nodiscard]] std::string read(const std::string& variable);

  void add(const std::string& value) { forms_.add(value); }
  [[nodiscard]] bool empty() const { return forms_.exact.empty(); }

  // Finds each secret as it is, in hex or in base64; in either case; spaced, wrapped or indented; and under layers of
  // escapes. Where `text` was cut, a part of one goes too. The time taken is linear in the size of `text`.
  [[nodiscard]] std::string masked(std::string_view text, Cut cut = Cut::nowhere) const;

 private:
  SecretForms forms_;
};

}  // namespace sandfleet
