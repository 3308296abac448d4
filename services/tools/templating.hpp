// Putting a call's arguments where a tool's definition has `{name}`, such that they stay data.
// The `placeholders_in` functions throw std::invalid_argument for a definition in which they would not.
// The `fill` functions throw Refused for an argument that cannot go there.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "services/tools/exact_json.hpp"

namespace sandfleet {

struct Placeholder {
  std::string name;
  bool may_be_absent = false;
};

// Gives the value of a `${NAME}`.
using ReadSecret = std::function<std::string(const std::string& name)>;

[[nodiscard]] std::vector<Placeholder> placeholders_in_url(std::string_view url);
[[nodiscard]] std::vector<Placeholder> placeholders_in_command(const std::vector<std::string>& command);
[[nodiscard]] std::vector<Placeholder> placeholders_in_body(const nlohmann::json& body);

// A query parameter whose argument is absent is left out.
[[nodiscard]] std::string fill_url(std::string_view url, const ExactJson& arguments, const ReadSecret& read_secret);

// A list gives a word for each item. Only the last arguments may be absent, so that no word changes its place.
[[nodiscard]] std::vector<std::string> fill_command(const std::vector<std::string>& command,
                                                    const ExactJson& arguments);

// A string that is just `{name}` becomes that argument, of whatever type, or is left out.
[[nodiscard]] ExactJson fill_body(const ExactJson& body, const ExactJson& arguments);

[[nodiscard]] std::string fill_secrets(std::string_view text, const ReadSecret& read_secret);

[[nodiscard]] std::string percent_encoded(std::string_view text);

}  // namespace sandfleet
