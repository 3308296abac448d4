// Reading the fields of a JSON body. All of these throw Refused, naming the field.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "core/outcome.hpp"
#include "core/template.hpp"

namespace sandfleet {

class InvalidField : public Refused {
 public:
  InvalidField(std::string_view field, std::string_view why, RefusalCode code = RefusalCode::invalid_field);
};

void require(bool holds, std::string_view field, std::string_view why);
void require_at_most(std::size_t count, std::size_t most, std::string_view field, std::string_view unit);

[[nodiscard]] std::string take_text(nlohmann::json& value, std::string_view field);
[[nodiscard]] std::string take_base64(nlohmann::json& value, std::string_view field);
[[nodiscard]] bool take_flag(const nlohmann::json& value, std::string_view field);
[[nodiscard]] Duration take_seconds(const nlohmann::json& value, std::string_view field);
[[nodiscard]] Environment take_environment(nlohmann::json& value, std::string_view at, bool is_for_started_runtime);
[[nodiscard]] std::map<std::string, std::string> take_labels(nlohmann::json& value, std::string_view at);

// Returns an object's fields without those that are null, because many clients send null for a field they leave out.
[[nodiscard]] nlohmann::json::object_t& fields_of(nlohmann::json& value, std::string_view field);

// A JSON object whose fields are taken out by name, so that the fields left over can be refused. Taking an absent field
// gives nothing, or an empty value.
class Fields {
 public:
  // An empty body has no fields.
  [[nodiscard]] static Fields parse(std::string_view body);

  [[nodiscard]] bool has(const std::string& name) const { return fields_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] std::string path_of(const std::string& name) const { return prefix_ + name; }  // As refusals name it.
  [[nodiscard]] bool has_list(const std::string& name) const;
  [[nodiscard]] std::size_t text_size(const std::string& name) const;  // 0 unless the field is a string.
  [[nodiscard]] std::optional<nlohmann::json> take(const std::string& name);
  [[nodiscard]] Fields object(const std::string& name);
  [[nodiscard]] std::vector<Fields> objects(const std::string& name);
  [[nodiscard]] std::optional<std::string> text(const std::string& name);
  [[nodiscard]] std::string required(const std::string& name);
  [[nodiscard]] std::string host(const std::string& name);  // A text that is safe as a Host header.
  [[nodiscard]] std::optional<std::string> base64(const std::string& name);
  [[nodiscard]] std::optional<bool> flag(const std::string& name);
  [[nodiscard]] std::optional<int> integer(const std::string& name, int least, int most);
  [[nodiscard]] std::optional<Duration> seconds(const std::string& name);
  [[nodiscard]] std::vector<std::string> list(const std::string& name);
  [[nodiscard]] Environment environment(const std::string& name);
  [[nodiscard]] std::map<std::string, std::string> labels(const std::string& name);

  void refuse_the_rest() const;

  // Refuses only the leftover fields that are not false or empty. E2B's clients also send the options that are off.
  void refuse_the_rest_if_set() const;

 private:
  nlohmann::json::object_t fields_;
  std::string prefix_;
};

}  // namespace sandfleet
