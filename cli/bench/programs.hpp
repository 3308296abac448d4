// The programs that a load sends.
#pragma once

#include <istream>
#include <optional>
#include <string>
#include <vector>

namespace sandfleet::bench {

struct Program {
  std::string id;
  std::string template_name;
  std::string code;
  std::optional<std::string> expected_stdout{};
};

// A program that prints 1. Throws for a template that is not built in, whose language we cannot know.
[[nodiscard]] Program trivial_program(const std::string& template_name);

// Reads JSON Lines with `code` and optionally `id`, `language` and `stdout`. The template is `template_name`, else the
// line's language, else python. Errors name `source` and the line.
[[nodiscard]] std::vector<Program> read_programs(std::istream& lines, const std::string& source,
                                                 const std::optional<std::string>& template_name);

// The body of the program's POST /v1/runs.
[[nodiscard]] std::string request_body(const Program& program);

}  // namespace sandfleet::bench
