#pragma once

#include <string>
#include <vector>

namespace sandfleet {

// The daemon's variables that one call was given, and their removal from what comes back.
class Secrets {
 public:
  enum class Cut : std::uint8_t { nowhere, at_end, at_start };

  // Throws Refused if it is not set.
  [[nodiscard]] std::string read(const std::string& variable);

  void add(const std::string& value);
  [[nodiscard]] bool empty() const { return forms_.empty(); }

  // Finds each as it is, in base64, percent-encoded, escaped for JSON and broken into lines. Where `text` was cut, a
  // part of one goes too.
  [[nodiscard]] std::string masked(std::string_view text, Cut cut = Cut::nowhere) const;

 private:
  std::vector<std::string> forms_;
};

}  // namespace sandfleet
