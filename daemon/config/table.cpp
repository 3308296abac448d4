#include "daemon/config/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/bytes.hpp"

namespace sandfleet {

std::vector<std::string> ConfigTable::keys() const {
  std::vector<std::string> keys;
  if (table_ == nullptr) return keys;
  for (const auto& [key, value] : *table_) keys.emplace_back(key.str());
  return keys;
}

bool ConfigTable::has(std::string_view key) const { return table_ != nullptr && table_->contains(key); }

bool ConfigTable::is_text(std::string_view key) const { return has(key) && table_->get(key)->is_string(); }

const toml::node* ConfigTable::find(std::string_view key) {
  known_.emplace(key);
  return table_ == nullptr ? nullptr : table_->get(key);
}

ConfigTable ConfigTable::table(std::string_view key) {
  const toml::node* node = find(key);
  if (node != nullptr && !node->is_table()) fail(key, "must be a table");
  return {node == nullptr ? nullptr : node->as_table(), file_, fmt::format("{}{}.", prefix_, key)};
}

std::optional<std::string> ConfigTable::text(std::string_view key) {
  const toml::node* node = find(key);
  if (node == nullptr) return std::nullopt;
  if (!node->is_string()) fail(key, "must be a string, in quotes");
  if (node->as_string()->get().find('\0') != std::string::npos) fail(key, "may not contain NUL");
  return node->as_string()->get();
}

std::optional<std::string> ConfigTable::choice(std::string_view key, std::initializer_list<std::string_view> options) {
  auto chosen = text(key);
  if (chosen && std::ranges::count(options, *chosen) == 0) {
    fail(key, fmt::format("must be one of: {}", fmt::join(options, ", ")));
  }
  return chosen;
}

std::optional<std::vector<std::string>> ConfigTable::list(std::string_view key) {
  const toml::node* node = find(key);
  if (node == nullptr) return std::nullopt;
  constexpr std::string_view kWanted = R"(must be a list of strings, such as ["a", "b"])";
  if (!node->is_array()) fail(key, kWanted);
  std::vector<std::string> items;
  for (const toml::node& item : *node->as_array()) {
    if (!item.is_string()) fail(key, kWanted);
    if (items.emplace_back(item.as_string()->get()).find('\0') != std::string::npos) fail(key, "may not contain NUL");
  }
  return items;
}

std::optional<std::string> ConfigTable::json(std::string_view key) {
  if (!has(key) || is_text(key)) return text(key);
  const toml::table* nested = find(key)->as_table();
  if (nested == nullptr) fail(key, "must be a table, or JSON in a string");
  std::ostringstream written;
  written << toml::json_formatter(*nested);
  return written.str();
}

std::optional<bool> ConfigTable::flag(std::string_view key) {
  const toml::node* node = find(key);
  if (node == nullptr) return std::nullopt;
  if (!node->is_boolean()) fail(key, "must be true or false");
  return node->as_boolean()->get();
}

std::optional<double> ConfigTable::number(std::string_view key, double least, double most) {
  const toml::node* node = find(key);
  if (node == nullptr) return std::nullopt;
  const std::optional<double> value = node->is_number() ? node->value<double>() : std::nullopt;
  const bool is_in_range = value && *value >= least && *value <= most;  // False for NaN.
  if (!is_in_range) fail(key, fmt::format("must be a number from {} to {}", least, most));
  return value;
}

std::optional<std::int64_t> ConfigTable::integer(std::string_view key, std::int64_t least, std::int64_t most) {
  const toml::node* node = find(key);
  if (node == nullptr) return std::nullopt;
  const std::optional<double> value = node->is_number() ? node->value<double>() : std::nullopt;
  const bool is_in_range = value && *value >= static_cast<double>(least) && *value <= static_cast<double>(most);
  if (!is_in_range || *value != std::floor(*value)) {
    fail(key, fmt::format("must be a whole number from {} to {}", least, most));
  }
  return static_cast<std::int64_t>(*value);
}

void ConfigTable::read_mib(std::string_view key, std::int64_t& bytes, std::int64_t least, std::int64_t most) {
  if (const auto mib = integer(key, least, most)) bytes = *mib * kMiB;
}

void ConfigTable::read_seconds(std::string_view key, Duration& setting, double least) {
  constexpr double kWeek = 7 * 24 * 3600;
  if (const auto seconds = number(key, least, kWeek)) setting = from_seconds(*seconds);
}

void ConfigTable::refuse_unknown_keys() const {
  for (const std::string& key : keys()) {
    if (!known_.contains(key)) fail(key, fmt::format("unknown key; here there are: {}", fmt::join(known_, ", ")));
  }
}

void ConfigTable::fail(std::string_view key, std::string_view why) const {
  const toml::node* node = has(key) ? table_->get(key) : table_;
  const std::string line = node == nullptr ? "" : fmt::format(":{}", node->source().begin.line);
  throw std::runtime_error(fmt::format("{}{}: {}{}: {}", file_, line, prefix_, key, why));
}

}  // namespace sandfleet
