#include "services/builds/step_variables.hpp"

#include <algorithm>
#include <cctype>

#include "services/builds/build_plan.hpp"

namespace sandfleet {
namespace {

// One character of a text, or one use of a variable.
struct Token {
  std::string_view text;
  std::string_view variable;  // Empty for a character. For a form such as ${NAME:-x}, all between the braces.
};

Token take_token(std::string_view& rest) {
  const auto is_of_name = [](unsigned char letter) { return letter == '_' || std::isalnum(letter) != 0; };
  std::string_view variable;
  std::size_t size = 1;
  if (const std::size_t close = rest.starts_with("${") ? rest.find_first_of("}$", 2) : rest.npos;
      close != rest.npos && rest[close] == '}' && close > 2) {
    variable = rest.substr(2, close - 2);
    size = close + 1;
  } else if (rest.starts_with('$') && is_variable_name(rest.substr(1, 1))) {
    size = std::find_if_not(rest.begin() + 1, rest.end(), is_of_name) - rest.begin();
    variable = rest.substr(1, size - 1);
  }
  const Token token{rest.substr(0, size), variable};
  rest.remove_prefix(size);
  return token;
}

void append_between_quotes(std::string& line, std::string_view text) {
  for (const char letter : text) {
    if (std::string_view("\"$\\`").find(letter) != std::string_view::npos) line += '\\';
    line += letter;
  }
}

}  // namespace

void StepVariables::set_user(std::string name, std::string home) {
  of_user_ = {{"USER", std::move(name)}, {"HOME", std::move(home)}};
}

std::string StepVariables::set(const std::string& name, std::string_view value) {
  std::string line = "export " + name + "=\"";
  for (std::string_view rest = value; !rest.empty();) {
    const Token token = take_token(rest);
    if (const auto own = of_user_.find(token.variable); own != of_user_.end() && !of_steps_.contains(token.variable)) {
      append_between_quotes(line, own->second);
    } else if (token.variable.empty()) {
      append_between_quotes(line, token.text);
    } else {
      line += "${";
      append_between_quotes(line, token.variable);
      line += '}';
    }
  }
  of_steps_.insert_or_assign(name, replaced(value));
  return line + "\"\n";
}

std::optional<std::string> StepVariables::replaced(std::string_view text) const {
  std::string result;
  while (!text.empty()) {
    const Token token = take_token(text);
    std::optional<std::string> value;
    if (token.variable.empty()) value = token.text;
    if (const auto found = of_user_.find(token.variable); found != of_user_.end()) value = found->second;
    if (const auto found = of_steps_.find(token.variable); found != of_steps_.end()) value = found->second;
    if (!value || result.size() + value->size() > kMostStepPathBytes) return std::nullopt;
    result += *value;
  }
  return result;
}

}  // namespace sandfleet
