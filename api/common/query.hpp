#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

// The parameters of a URL or a form, which are taken out by name. The methods throw Refused, naming the parameter.
class Query {
 public:
  explicit Query(std::string_view text);

  [[nodiscard]] std::optional<std::string> text(const std::string& name);
  [[nodiscard]] std::string required(const std::string& name);
  [[nodiscard]] std::vector<std::string> all(const std::string& name);
  [[nodiscard]] std::optional<std::int64_t> integer(const std::string& name, std::int64_t least, std::int64_t most);
  [[nodiscard]] bool flag(const std::string& name);

  // The parameters that have not been taken.
  [[nodiscard]] const std::multimap<std::string, std::string>& rest() const { return parameters_; }

  // If a filter were ignored, the client would take the full result for the filtered result.
  void refuse_the_rest() const;

 private:
  std::multimap<std::string, std::string> parameters_;
};

[[nodiscard]] std::string percent_decoded(std::string_view text);

[[nodiscard]] std::int64_t parse_integer(std::string_view name, std::string_view text, std::int64_t least,
                                         std::int64_t most);

}  // namespace sandfleet
