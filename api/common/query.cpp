#include "api/common/query.hpp"

#include <fmt/core.h>

#include <boost/url/pct_string_view.hpp>
#include <charconv>

#include "api/common/fields.hpp"

namespace sandfleet {
namespace {

std::string decode(std::string_view text, bool is_plus_a_space) {
  const auto encoded = boost::urls::make_pct_string_view({text.data(), text.size()});
  if (!encoded) throw InvalidField("the query", "is not percent-encoded");
  return encoded->decode(boost::urls::encoding_opts(is_plus_a_space));
}

}  // namespace

std::string percent_decoded(std::string_view text) { return decode(text, false); }

std::int64_t parse_integer(std::string_view name, std::string_view text, std::int64_t least, std::int64_t most) {
  std::int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && stop == text.end() && value >= least && value <= most, name,
          fmt::format("must be a whole number from {} to {}", least, most));
  return value;
}

Query::Query(std::string_view text) {
  while (!text.empty()) {
    const std::string_view parameter = text.substr(0, text.find('&'));
    text.remove_prefix(std::min(text.size(), parameter.size() + 1));
    const std::size_t equals = std::min(parameter.find('='), parameter.size());
    if (parameter.empty()) continue;
    parameters_.emplace(decode(parameter.substr(0, equals), true),
                        decode(parameter.substr(std::min(equals + 1, parameter.size())), true));
  }
}

std::vector<std::string> Query::all(const std::string& name) {
  std::vector<std::string> values;
  for (auto [each, end] = parameters_.equal_range(name); each != end; ++each) values.push_back(each->second);
  parameters_.erase(name);
  return values;
}

std::optional<std::string> Query::text(const std::string& name) {
  std::vector<std::string> values = all(name);
  require(values.size() <= 1, name, "is given twice");
  return values.empty() ? std::nullopt : std::optional(std::move(values.front()));
}

std::string Query::required(const std::string& name) {
  std::string value = text(name).value_or("");
  require(!value.empty(), name, "is required");
  return value;
}

std::optional<std::int64_t> Query::integer(const std::string& name, std::int64_t least, std::int64_t most) {
  const std::optional<std::string> value = text(name);
  return value ? std::optional(parse_integer(name, *value, least, most)) : std::nullopt;
}

bool Query::flag(const std::string& name) {
  const std::string value = text(name).value_or("false");
  require(value == "true" || value == "false", name, "must be true or false");
  return value == "true";
}

void Query::refuse_the_rest() const {
  if (!parameters_.empty()) throw InvalidField(parameters_.begin()->first, "unknown parameter");
}

}  // namespace sandfleet
