#include "cli/bench/sample.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace sandfleet::bench {
namespace {

using nlohmann::json;

std::string text_or(const json& reply, const char* name, const std::string& fallback) {
  const auto field = reply.find(name);
  return field != reply.end() && field->is_string() ? field->get<std::string>() : fallback;
}

Outcome classify_run(const json& reply, const Program& program) {
  std::string status = text_or(reply, "status", "");
  if (status.empty()) throw std::runtime_error("the reply is not a run's result: is this a sandfleet daemon?");
  if (status == "ok" && program.expected_stdout && text_or(reply, "stdout", "") != *program.expected_stdout) {
    status = "wrong_output";
  }
  return {.kind = Outcome::Kind::ran, .name = status, .warm = reply.value("warm", json()) == true};
}

}  // namespace

Outcome classify_reply(unsigned http_status, std::string_view body, const Program& program) {
  const json reply = json::parse(body, nullptr, /*allow_exceptions=*/false);
  if (http_status == 200) return classify_run(reply, program);

  const std::string code = text_or(reply, "code", fmt::format("http_{}", http_status));
  const bool may_pass = http_status == 429 || (http_status >= 500 && code != "template_unavailable");
  if (!may_pass) {
    throw std::runtime_error(
        fmt::format("the daemon refused the run ({}): {}", code, text_or(reply, "detail", "no reason given")));
  }
  return {.kind = Outcome::Kind::refused, .name = code};
}

}  // namespace sandfleet::bench
