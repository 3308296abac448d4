#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

// The parameters of a URL, or of a form. Its calls throw Refused, naming the parameter.
class Query {
 public:
  explicit Query(std::string_view text);

  [[nodiscard]] std::optional<std::string> text(const std::string& name);
  [[nodiscard]] std::string required(const std::string& name);
  [[nodiscard]] std::vector<std::string> all(const std::string& name);
  [[nodiscard]] std::optional<std::int64_t> integer(const std::string& name, std::int64_t least, std::int64_t most);
  [[nodiscard]] bool flag(const std::string& name);

  // Those that have not been asked for.
  [[nodiscard]] const std::multimap<std::string, std::string>& rest() const { return parameters_; }

  // Ignoring a filter would pass off the whole as the part that was asked for.
  void refuse_the_rest() const;

 private:
  std::multimap<std::string, std::string> parameters_;
};

[[nodiscard]] std::string percent_decoded(std::string_view text);

[[nodiscard]] std::int64_t parse_integer(std::string_view name, std::string_view text, std::int64_t least,
                                         std::int64_t most);

}  // namespace sandfleet
