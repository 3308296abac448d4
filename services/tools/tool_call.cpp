#include "services/tools/tool_call.hpp"

namespace sandfleet {

ExactJson ToolCall::exact_arguments() const {
  ExactJson request = parse_exact_json(request_text.empty() ? "{}" : request_text);
  ExactJson& found = request[ExactJson::json_pointer(arguments_pointer)];
  return found.is_null() ? ExactJson::object() : std::move(found);
}

}  // namespace sandfleet
