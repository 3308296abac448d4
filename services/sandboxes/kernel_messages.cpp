#include "services/sandboxes/kernel_messages.hpp"

#include <fmt/core.h>

#include <boost/algorithm/hex.hpp>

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
  for (const char* name : {"json", "data", "chart"}) {
    if (std::string text = take_text(formats, name); is_one_line_ascii_json(text))
      result.verbatim_formats[name] = std::move(text);
    formats.erase(name);
  }
  result.formats = std::move(formats.get_ref<Json::object_t&>());
  return result;
}

// The `x` keeps an empty text from being no word at all.
std::string hex_word(std::string_view text) { return " x" + boost::algorithm::hex(std::string(text)); }

std::string cell_request_in_words(const CodeCell& cell) {
  std::string request = "cell" + hex_word(cell.code);
  for (const auto& [name, value] : cell.env) request += hex_word(name) + hex_word(value);
  return request + " end\n";
}

bool reads_words(Language language) { return language == Language::r || language == Language::java; }

}  // namespace

std::string cell_request(Language language, CodeCell cell, int count) {
  if (reads_words(language)) return cell_request_in_words(cell);
  if (language != Language::bash)
    return to_text({{"code", std::move(cell.code)}, {"env", cell.env}, {"count", count}}) + "\n";
  return bash_cell_request(cell.code, cell.env);
}

std::string sync_request(Language language, std::string_view text, bool reseeds) {
  if (reads_words(language)) return fmt::format("\nsync {} {} end\n", text, reseeds);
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
