#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "services/tools/secret_forms.hpp"

namespace sandfleet {

// The `offload` weight of masking, which reads a text once for each form in which a secret may be written.
inline constexpr std::size_t kMaskingWeightPerByte = 16;

// The secrets that one tool call was given, which are environment variables of the daemon. The call owns this object,
// and uses it to mask those secrets in everything that it returns.
class Secrets {
 public:
  // Where a text was truncated, which may have left a part of a secret there.
  enum class Cut : std::uint8_t { nowhere, at_end, at_start };

  // Returns the variable's value, and remembers it for masking. Throws Refused if the variable is not set.
  [[nodiscard]] std::string read(const std::string& variable);

  void add(const std::string& value) { forms_.add(value); }
  [[nodiscard]] bool empty() const { return forms_.exact.empty(); }

  // Replaces each secret by "[secret]". Finds secrets as they are, in hex or in base64; in either case; spaced, wrapped
  // or indented; and under layers of escapes. A partial secret at the `cut` is masked too. Takes time linear in the
  // size of `text`.
  [[nodiscard]] std::string masked(std::string_view text, Cut cut = Cut::nowhere) const;

 private:
  SecretForms forms_;
};

}  // namespace sandfleet
