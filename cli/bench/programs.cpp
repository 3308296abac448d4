#include "cli/bench/programs.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace sandfleet::bench {
namespace {

using nlohmann::json;

std::optional<std::string> text_field(const json& line, const char* name, const std::string& place) {
  const auto field = line.find(name);
  if (field == line.end() || field->is_null()) return std::nullopt;
  if (!field->is_string()) throw std::runtime_error(fmt::format("{}: \"{}\" must be a string", place, name));
  return field->get<std::string>();
}

Program parse_program(const std::string& text, const std::string& place) {
  const json line = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!line.is_object()) throw std::runtime_error(place + ": expected one JSON object on each line");
  const auto code = text_field(line, "code", place);
  if (!code) throw std::runtime_error(place + ": \"code\" is missing");
  return {.id = text_field(line, "id", place).value_or(place),
          .template_name = text_field(line, "language", place).value_or("python"),
          .code = *code,
          .expected_stdout = text_field(line, "stdout", place)};
}

const char* code_that_prints_one(const std::string& template_name) {
  if (template_name == "python" || template_name == "python-data") return "print(1)";
  if (template_name == "javascript") return "console.log(1)";
  if (template_name == "shell") return "echo 1";
  throw std::runtime_error(
      fmt::format("there is no default program for the template \"{}\": give -c or --programs", template_name));
}

}  // namespace

Program trivial_program(const std::string& template_name) {
  const char* code = code_that_prints_one(template_name);
  return {.id = code, .template_name = template_name, .code = code, .expected_stdout = "1\n"};
}

std::vector<Program> read_programs(std::istream& lines, const std::string& source,
                                   const std::optional<std::string>& template_name) {
  std::vector<Program> programs;
  std::string text;
  for (int number = 1; std::getline(lines, text); ++number) {
    if (text.find_first_not_of(" \t\r") == std::string::npos) continue;
    programs.push_back(parse_program(text, fmt::format("{}:{}", source, number)));
    if (template_name) programs.back().template_name = *template_name;
  }
  if (lines.bad()) throw std::runtime_error(source + ": cannot be read as a file");
  if (programs.empty()) throw std::runtime_error(source + ": holds no programs");
  return programs;
}

std::string request_body(const Program& program) {
  try {
    return json{{"template", program.template_name}, {"code", program.code}}.dump();
  } catch (const json::type_error&) {
    throw std::runtime_error("the code and the template's name must be UTF-8");
  }
}

}  // namespace sandfleet::bench
