// Fills the `{name}` placeholders of a tool's definition with a call's arguments, such that an argument is always data
// and never syntax. The `placeholders_in` functions throw std::invalid_argument for a definition in which that cannot
// be guaranteed. The `fill` functions throw Refused for an argument that is not safe in its place.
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

// Returns the value for a `${NAME}` placeholder.
using ReadSecret = std::function<std::string(const std::string& name)>;

[[nodiscard]] std::vector<Placeholder> placeholders_in_url(std::string_view url);
[[nodiscard]] std::vector<Placeholder> placeholders_in_command(const std::vector<std::string>& command);
[[nodiscard]] std::vector<Placeholder> placeholders_in_body(const nlohmann::json& body);

// A query parameter whose argument is absent is left out.
[[nodiscard]] std::string fill_url(std::string_view url, const ExactJson& arguments, const ReadSecret& read_secret);

// A list becomes one word for each item. Only trailing arguments may be absent, so that no word changes its position.
[[nodiscard]] std::vector<std::string> fill_command(const std::vector<std::string>& command,
                                                    const ExactJson& arguments);

// A string that is exactly `{name}` becomes that argument, of whatever type. It is left out if the argument is absent.
[[nodiscard]] ExactJson fill_body(const ExactJson& body, const ExactJson& arguments);

[[nodiscard]] std::string fill_secrets(std::string_view text, const ReadSecret& read_secret);

[[nodiscard]] std::string percent_encoded(std::string_view text);

}  // namespace sandfleet
