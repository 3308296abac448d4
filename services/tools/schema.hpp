#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace sandfleet {

// A JSON Schema, of draft 7, for a tool's arguments. Any thread may use it.
class Schema {
 public:
  // Throws std::invalid_argument.
  explicit Schema(std::string_view text);
  ~Schema();

  [[nodiscard]] const nlohmann::json& json() const;
  [[nodiscard]] std::vector<std::string> properties() const;
  [[nodiscard]] bool demands(const std::string& property) const;

  // The weight, for `offload`, of checking arguments of that size.
  [[nodiscard]] std::size_t check_weight(std::size_t argument_bytes) const;

  [[nodiscard]] std::optional<std::string> fault_in(const nlohmann::json& arguments) const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

// `code`, and optionally `stdin`.
[[nodiscard]] std::shared_ptr<const Schema> schema_for_code();

// Each of these is required, as a string or a number, and nothing else is allowed.
[[nodiscard]] std::shared_ptr<const Schema> schema_for(const std::vector<std::string>& names);

}  // namespace sandfleet
