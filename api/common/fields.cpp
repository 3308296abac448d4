#include "api/common/fields.hpp"

#include <fmt/core.h>

#include "core/base64.hpp"
#include "core/json_text.hpp"

namespace sandfleet {
namespace {

using PlainJson = nlohmann::json;

constexpr std::size_t kMostBodyBytes = 8 * kMiB;
constexpr std::size_t kMaxVariables = 256;
constexpr std::size_t kMaxEnvironmentBytes = 128 * kKiB;
constexpr std::size_t kMaxLabels = 16;
constexpr std::size_t kMaxLabelNameBytes = 64;
constexpr std::size_t kMaxLabelBytes = 256;

bool is_unset(const PlainJson& value) {
  if (value.is_structured()) return value.empty() || (value.is_object() && std::ranges::all_of(value, is_unset));
  return value.is_null() || value == false || (value.is_string() && value.get_ref<const std::string&>().empty());
}

}  // namespace

InvalidField::InvalidField(std::string_view field, std::string_view why, RefusalCode code)
    : Refused(code, fmt::format("{}: {}", field.substr(0, std::min<std::size_t>(field.find('\0'), 100)), why)) {}

void require(bool holds, std::string_view field, std::string_view why) {
  if (!holds) throw InvalidField(field, why);
}

void require_at_most(std::size_t count, std::size_t most, std::string_view field, std::string_view unit) {
  if (count > most) throw InvalidField(field, fmt::format("may have at most {} {}", most, unit));
}

std::string take_text(PlainJson& value, std::string_view field) {
  require(value.is_string(), field, "must be a string");
  return std::move(value.get_ref<std::string&>());
}

std::string take_base64(PlainJson& value, std::string_view field) {
  auto bytes = from_base64(take_text(value, field));
  if (!bytes) throw InvalidField(field, "is not base64");
  return std::move(*bytes);
}

bool take_flag(const PlainJson& value, std::string_view field) {
  require(value.is_boolean(), field, "must be true or false");
  return value.get<bool>();
}

Duration take_seconds(const PlainJson& value, std::string_view field) {
  require(value.is_number() && value.get<double>() > 0, field, "must be a number above 0");
  constexpr double kBeyondAnyLimit = 1e9;
  return from_seconds(std::min(value.get<double>(), kBeyondAnyLimit));
}

Environment take_environment(PlainJson& value, std::string_view at, bool is_for_started_runtime) {
  require(value.is_object(), at, "must be an object");
  require_at_most(value.size(), kMaxVariables, at, "variables");
  Environment environment;
  std::size_t bytes = 0;
  for (auto& [name, entry] : value.get_ref<PlainJson::object_t&>()) {
    require_at_most(name.size(), kMaxEnvironmentBytes, at, "bytes");
    const std::string field = fmt::format("{}.{}", at, name);
    require(is_variable_name(name), field, "a name has only letters, digits and _, and no digit first");
    require(!is_for_started_runtime || !is_read_only_at_start(name), field,
            "is read only when the runtime starts, so it belongs in the template");
    const std::string& text = environment[name] = take_text(entry, field);
    require(text.find('\0') == std::string::npos, field, "may not contain NUL");
    bytes += name.size() + text.size() + 2;
  }
  require_at_most(bytes, kMaxEnvironmentBytes, at, "bytes");
  return environment;
}

std::map<std::string, std::string> take_labels(PlainJson& value, std::string_view at) {
  require(value.is_object(), at, "must be an object");
  require_at_most(value.size(), kMaxLabels, at, "entries");
  std::map<std::string, std::string> labels;
  for (auto& [name, entry] : value.get_ref<PlainJson::object_t&>()) {
    const std::string field = fmt::format("{}.{}", at, std::string_view(name).substr(0, 2 * kMaxLabelNameBytes));
    require(!name.empty(), at, "a name may not be empty");
    require_at_most(name.size(), kMaxLabelNameBytes, field, "bytes in its name");
    require_at_most((labels[name] = take_text(entry, field)).size(), kMaxLabelBytes, field, "bytes");
  }
  return labels;
}

PlainJson::object_t& fields_of(PlainJson& value, std::string_view field) {
  require(value.is_object(), field, "must be an object");
  auto& fields = value.get_ref<PlainJson::object_t&>();
  std::erase_if(fields, [](const auto& entry) { return entry.second.is_null(); });
  return fields;
}

Fields Fields::parse(std::string_view body) {
  Fields fields;
  if (body.empty()) return fields;
  if (body.size() > kMostBodyBytes)
    throw Refused(RefusalCode::body_too_large, "this route takes at most 8 MiB of JSON");
  PlainJson json = or_throw(parse_json(body));
  fields.fields_ = std::move(fields_of(json, "the body"));
  return fields;
}

std::vector<std::string> Fields::names() const {
  std::vector<std::string> all;
  for (const auto& [name, value] : fields_) all.push_back(name);
  return all;
}

bool Fields::has_list(const std::string& name) const { return has(name) && fields_.at(name).is_array(); }

std::size_t Fields::text_size(const std::string& name) const {
  const auto found = fields_.find(name);
  return found != fields_.end() && found->second.is_string() ? found->second.get_ref<const std::string&>().size() : 0;
}

std::optional<PlainJson> Fields::take(const std::string& name) {
  auto node = fields_.extract(name);
  if (!node) return std::nullopt;
  return std::optional<PlainJson>(std::in_place, std::move(node.mapped()));
}

Fields Fields::object(const std::string& name) {
  Fields inner;
  inner.prefix_ = prefix_ + name + ".";
  if (auto value = take(name)) inner.fields_ = std::move(fields_of(*value, prefix_ + name));
  return inner;
}

std::vector<Fields> Fields::objects(const std::string& name) {
  require(!has(name) || has_list(name), prefix_ + name, "must be a list");
  std::vector<Fields> all;
  for (PlainJson& item : take(name).value_or(PlainJson::array())) {
    const std::string place = fmt::format("{}{}[{}]", prefix_, name, all.size());
    Fields& inner = all.emplace_back();
    inner.prefix_ = place + ".";
    inner.fields_ = std::move(fields_of(item, place));
  }
  return all;
}

std::optional<std::string> Fields::text(const std::string& name) {
  auto value = take(name);
  return value ? std::optional(take_text(*value, prefix_ + name)) : std::nullopt;
}

std::string Fields::required(const std::string& name) {
  require(has(name), prefix_ + name, "is required");
  return text(name).value_or("");
}

std::string Fields::host(const std::string& name) {
  std::string value = text(name).value_or("");
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  require(value.size() <= 255 && std::ranges::all_of(value, is_visible), prefix_ + name,
          "must be a host, such as localhost:${PORT}");
  return value;
}

std::optional<std::string> Fields::base64(const std::string& name) {
  auto value = take(name);
  return value ? std::optional(take_base64(*value, prefix_ + name)) : std::nullopt;
}

std::optional<bool> Fields::flag(const std::string& name) {
  const auto value = take(name);
  return value ? std::optional(take_flag(*value, prefix_ + name)) : std::nullopt;
}

std::optional<int> Fields::integer(const std::string& name, int least, int most) {
  const auto value = take(name);
  if (!value) return std::nullopt;
  const double number = value->is_number() ? value->get<double>() : 0.5;
  require(number == std::floor(number) && number >= least && number <= most, prefix_ + name,
          fmt::format("must be a whole number from {} to {}", least, most));
  return static_cast<int>(number);
}

std::optional<Duration> Fields::seconds(const std::string& name) {
  const auto value = take(name);
  return value ? std::optional(take_seconds(*value, prefix_ + name)) : std::nullopt;
}

std::vector<std::string> Fields::list(const std::string& name) {
  std::vector<std::string> items;
  auto value = take(name);
  if (!value) return items;
  require(value->is_array(), prefix_ + name, "must be a list");
  for (PlainJson& item : *value) items.push_back(take_text(item, fmt::format("{}{}[{}]", prefix_, name, items.size())));
  return items;
}

Environment Fields::environment(const std::string& name) {
  auto value = take(name);
  return value ? take_environment(*value, prefix_ + name, /*is_for_started_runtime=*/false) : Environment();
}

std::map<std::string, std::string> Fields::labels(const std::string& name) {
  auto value = take(name);
  return value ? take_labels(*value, prefix_ + name) : std::map<std::string, std::string>();
}

void Fields::refuse_the_rest() const {
  if (!fields_.empty()) throw InvalidField(prefix_ + fields_.begin()->first, "unknown field");
}

void Fields::refuse_the_rest_if_set() const {
  for (const auto& [name, value] : fields_) {
    if (!is_unset(value)) throw InvalidField(prefix_ + name, "is not supported by sandfleet", RefusalCode::unsupported);
  }
}

}  // namespace sandfleet
