#include "api/v1/simple_openapi.hpp"

#include <cctype>
#include <nlohmann/json.hpp>
#include <utility>

namespace sandfleet {
namespace {

// "create_link" and "createLink" both become "CreateLink".
std::string as_type_name(std::string_view words) {
  std::string name;
  bool begins_word = true;
  for (const unsigned char letter : words) {
    const bool is_in_word = std::isalnum(letter) != 0;
    if (is_in_word) name += static_cast<char>(begins_word ? std::toupper(letter) : letter);
    begins_word = !is_in_word;
  }
  return name;
}

// Moves the objects that are described in place to the description's named schemas.
class SchemaNamer {
 public:
  // `named` must be a `json`, whose members stay where they are when others are added.
  explicit SchemaNamer(nlohmann::json& named) : named_(named) {}

  // `name` is what `schema` is called if it is an object, and begins the names of the objects within it.
  void name_all(nlohmann::json& schema, std::string name) {  // NOLINT(misc-no-recursion): the description is ours.
    name_parts(schema, name);
    if (!schema.contains("properties")) return;
    while (named_.contains(name)) name += "Object";
    nlohmann::json& moved = named_[name] = std::exchange(schema, {{"$ref", "#/components/schemas/" + name}});
    // Whether a field may be null is a fact of the field, and not of the class.
    if (!moved.contains("type") || !moved["type"].is_array()) return;
    moved["type"] = "object";
    schema = {{"oneOf", {schema, {{"type", "null"}}}}};
  }

  void name_parts(nlohmann::json& schema, const std::string& name) {  // NOLINT(misc-no-recursion): as above.
    if (schema.contains("items")) name_all(schema["items"], name + "Item");
    if (schema.contains("properties")) {
      for (const auto& field : schema["properties"].items()) name_all(field.value(), name + as_type_name(field.key()));
    }
    if (!schema.contains("oneOf")) return;
    for (nlohmann::json& choice : schema["oneOf"]) name_all(choice, name);
  }

  // `message` is the description of a request's body or of a reply.
  void simplify(nlohmann::json& message, const std::string& name) {
    if (!message.contains("content") || !message["content"].contains("application/json")) return;
    message["content"].erase("text/event-stream");
    name_all(message["content"]["application/json"]["schema"], name);
  }

 private:
  nlohmann::json& named_;
};

}  // namespace

std::string simple_openapi(std::string_view description) {
  nlohmann::json api = nlohmann::json::parse(description);
  nlohmann::json& named = api["components"]["schemas"];
  SchemaNamer namer(named);
  for (const auto& schema : named.items()) namer.name_parts(schema.value(), schema.key());
  for (nlohmann::json& path : api["paths"]) {
    for (nlohmann::json& operation : path) {
      if (!operation.contains("operationId")) continue;
      const std::string name = as_type_name(operation["operationId"].get<std::string>());
      if (operation.contains("requestBody")) namer.simplify(operation["requestBody"], name + "Request");
      for (nlohmann::json& reply : operation["responses"]) namer.simplify(reply, name + "Reply");
    }
  }
  return api.dump();
}

}  // namespace sandfleet
