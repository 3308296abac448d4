#include "services/sandboxes/kernel_messages.hpp"

#include <fmt/core.h>

#include "core/json_text.hpp"
#include "core/verbatim_json.hpp"
#include "services/sandboxes/context_bash.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

std::string take_text(Json& message, const char* name) {
  Json& value = message[name];
  return value.is_string() ? std::move(value.get_ref<std::string&>()) : std::string();
}

CellResult take_result(Json& message, std::size_t bytes) {
  CellResult result{.is_main = message["is_main"] == true, .bytes = bytes};
  Json& formats = message["formats"];
  for (const char* name : {"json", "data"}) {
    if (std::string text = take_text(formats, name); is_one_line_ascii_json(text))
      result.verbatim_formats[name] = std::move(text);
    formats.erase(name);
  }
  result.formats = std::move(formats.get_ref<Json::object_t&>());
  return result;
}

}  // namespace

std::string cell_request(Language language, CodeCell cell, int count) {
  if (language != Language::bash)
    return to_text({{"code", std::move(cell.code)}, {"env", cell.env}, {"count", count}}) + "\n";
  return bash_cell_request(cell.code, cell.env);
}

std::string sync_request(Language language, std::string_view text, bool reseeds) {
  if (language == Language::bash) return bash_sync_request(text, reseeds);
  return "\n" + to_text({{"sync", text}, {"reseeds", reseeds}}) + "\n";
}

KernelMessage decode_kernel_message(const std::string& line) {
  OrRefusal<Json> parsed = parse_json(line);
  if (!parsed || !parsed->is_object())
    return {.type = "stderr", .text = "[a result was too deep or too large to pass on]\n"};
  Json& json = *parsed;
  KernelMessage message{.type = take_text(json, "type"),
                        .text = take_text(json, "text"),
                        .error = {take_text(json, "name"), take_text(json, "value"), take_text(json, "traceback")},
                        .is_cut = json["is_cut"] == true};
  if (message.type == "result" && json["formats"].is_object()) message.result = take_result(json, line.size());
  return message;
}

}  // namespace sandfleet
