#include "services/tools/schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "core/json_text.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;
using Adapter = valijson::adapters::NlohmannJsonAdapter;

// The longest string that a `pattern` accepts. std::regex recurses for each character, so a long string would overflow
// the stack.
constexpr int kLongestMatched = 1024;

constexpr auto kOneSchema = std::to_array<std::string_view>(
    {"additionalItems", "additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"});
constexpr auto kSeveralSchemas =
    std::to_array<std::string_view>({"$defs", "allOf", "anyOf", "definitions", "oneOf", "properties"});
constexpr auto kPlain = std::to_array<std::string_view>({"$comment",
                                                         "$id",
                                                         "$ref",
                                                         "$schema",
                                                         "const",
                                                         "default",
                                                         "deprecated",
                                                         "description",
                                                         "enum",
                                                         "examples",
                                                         "exclusiveMaximum",
                                                         "exclusiveMinimum",
                                                         "format",
                                                         "maxItems",
                                                         "maxLength",
                                                         "maxProperties",
                                                         "maximum",
                                                         "minItems",
                                                         "minLength",
                                                         "minProperties",
                                                         "minimum",
                                                         "multipleOf",
                                                         "pattern",
                                                         "required",
                                                         "title",
                                                         "type",
                                                         "uniqueItems"});

// Refuses unknown keywords, which a validator would ignore, so that a typo cannot let any value in. Also bounds the
// length of the strings that a `pattern` is matched against.
void make_safe(Json& schema) {
  if (!schema.is_object()) return;
  for (const auto& [keyword, value] : schema.items()) {
    const bool holds_one = std::ranges::count(kOneSchema, keyword) > 0;
    if (std::ranges::count(kSeveralSchemas, keyword) > 0 || (holds_one && value.is_array())) {
      for (Json& inner : value) make_safe(inner);
    } else if (holds_one) {
      make_safe(value);
    } else if (std::ranges::count(kPlain, keyword) == 0) {
      throw std::invalid_argument(fmt::format("the keyword {} is unknown or not supported", keyword));
    }
  }
  schema.erase("format");  // `format` is only an annotation here, as in later drafts.
  if (!schema.contains("pattern")) return;
  [[maybe_unused]] const std::regex is_valid(schema["pattern"].get<std::string>());
  const Json is_short{{"maxLength", kLongestMatched}};
  schema["allOf"].push_back({{"if", is_short}, {"then", {{"pattern", schema["pattern"]}}}, {"else", is_short}});
  schema.erase("pattern");
}

}  // namespace

struct Schema::Compiled {
  Json json;
  valijson::Schema rules;
  bool may_be_slow = false;  // Some rule takes more than linear time, so even short arguments can take long.
};

Schema::Schema(std::string_view text) : compiled_(std::make_unique<Compiled>()) {
  try {
    Json& json = compiled_->json = or_throw(parse_json(text, {.depth = 32}));
    if (json.is_object()) json.emplace("type", "object");
    if (!json.is_object() || json["type"] != "object") throw std::invalid_argument("must describe an object");
    Json safe = json;
    make_safe(safe);
    const std::string rules = safe.dump();
    const auto has = [&rules](const char* keyword) { return rules.find(keyword) != std::string::npos; };
    compiled_->may_be_slow = has(R"("pattern":)") || has(R"("uniqueItems":)") || has(R"("$ref":)");
    valijson::SchemaParser(valijson::SchemaParser::kDraft7).populateSchema(Adapter(safe), compiled_->rules);
  } catch (const std::exception& error) {
    throw std::invalid_argument(error.what());
  }
}

Schema::~Schema() = default;

const Json& Schema::json() const { return compiled_->json; }

std::vector<std::string> Schema::properties() const {
  std::vector<std::string> names;
  for (const auto& [name, rules] : json().value("properties", Json::object_t())) names.push_back(name);
  return names;
}

bool Schema::demands(const std::string& property) const {
  const Json required = json().value("required", Json::array());
  return std::find(required.begin(), required.end(), property) != required.end();
}

std::size_t Schema::check_weight(std::size_t argument_bytes) const {
  constexpr std::size_t kWeightPerByte = 16;
  return compiled_->may_be_slow ? SIZE_MAX : kWeightPerByte * argument_bytes;
}

std::optional<std::string> Schema::fault_in(const Json& arguments) const {
  // Validate without collecting errors first, since collecting goes on past the first error and is slower.
  if (valijson::Validator().validate(compiled_->rules, Adapter(arguments), nullptr)) return std::nullopt;
  valijson::ValidationResults results;
  valijson::Validator().validate(compiled_->rules, Adapter(arguments), &results);
  valijson::ValidationResults::Error first;
  results.popError(first);
  return fmt::format("arguments{:.200}: {:.300}", fmt::format("{}", fmt::join(first.context | std::views::drop(1), "")),
                     first.description);
}

std::shared_ptr<const Schema> schema_for_code() {
  return std::make_shared<const Schema>(R"({"required": ["code"], "additionalProperties": false, "properties": {
    "code": {"type": "string"}, "stdin": {"type": "string", "description": "The program's standard input"}}})");
}

std::shared_ptr<const Schema> schema_for(const std::vector<std::string>& names) {
  const std::set<std::string> unique(names.begin(), names.end());
  Json schema{{"properties", Json::object()}, {"required", unique}, {"additionalProperties", false}};
  for (const std::string& name : unique) schema["properties"][name]["type"] = {"string", "number"};
  return std::make_shared<const Schema>(schema.dump());
}

}  // namespace sandfleet
