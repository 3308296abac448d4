#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace sandfleet {

// A compiled JSON Schema, of draft 7, for a tool's arguments. It never changes, so copies of a Tool share it and any
// thread may use it.
class Schema {
 public:
  // Throws std::invalid_argument if the schema is invalid or has an unsupported keyword.
  explicit Schema(std::string_view text);
  ~Schema();

  [[nodiscard]] const nlohmann::json& json() const;
  [[nodiscard]] std::vector<std::string> properties() const;
  [[nodiscard]] bool demands(const std::string& property) const;

  // The `offload` weight of checking arguments of that size.
  [[nodiscard]] std::size_t check_weight(std::size_t argument_bytes) const;

  // Describes the first way in which `arguments` break the schema, or returns nothing if they are valid.
  [[nodiscard]] std::optional<std::string> fault_in(const nlohmann::json& arguments) const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

// The schema of a tool that runs the caller's code: `code`, and optionally `stdin`.
[[nodiscard]] std::shared_ptr<const Schema> schema_for_code();

// A schema that requires each of `names`, as a string or a number, and allows nothing else.
[[nodiscard]] std::shared_ptr<const Schema> schema_for(const std::vector<std::string>& names);

}  // namespace sandfleet
