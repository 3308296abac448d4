#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.hpp"

namespace toml {
inline namespace v3 {
class node;   // NOLINT(readability-identifier-naming)
class table;  // NOLINT(readability-identifier-naming)
}  // namespace v3
}  // namespace toml

namespace sandfleet {

// Reads one table of the config file, and remembers which keys were asked for. A key that is absent leaves its setting
// alone, and an error names the file, the line and the key. It points into the parsed document, and so lives only while
// the config is being read.
class ConfigTable {
 public:
  // `table` is null if the file has no such table.
  ConfigTable(const toml::table* table, std::string file, std::string prefix = {})
      : table_(table), file_(std::move(file)), prefix_(std::move(prefix)) {}

  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] bool is_text(std::string_view key) const;

  [[nodiscard]] ConfigTable table(std::string_view key);
  [[nodiscard]] std::optional<std::string> text(std::string_view key);
  [[nodiscard]] std::optional<std::string> choice(std::string_view key,
                                                  std::initializer_list<std::string_view> options);
  [[nodiscard]] std::optional<std::vector<std::string>> list(std::string_view key);

  // A table as JSON text, or a string as it is.
  [[nodiscard]] std::optional<std::string> json(std::string_view key);

  [[nodiscard]] std::optional<bool> flag(std::string_view key);
  [[nodiscard]] std::optional<double> number(std::string_view key, double least, double most);
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key, std::int64_t least, std::int64_t most);

  template <typename Integer>
  void read_count(std::string_view key, Integer& setting, std::int64_t least, std::int64_t most) {
    setting = static_cast<Integer>(integer(key, least, most).value_or(setting));
  }
  void read_mib(std::string_view key, std::int64_t& bytes, std::int64_t least, std::int64_t most);
  void read_seconds(std::string_view key, Duration& setting, double least);

  // Throws if the table has a key that nothing has asked for. Call it last.
  void refuse_unknown_keys() const;

  [[noreturn]] void fail(std::string_view key, std::string_view why) const;

 private:
  const toml::node* find(std::string_view key);

  const toml::table* table_;
  std::string file_;
  std::string prefix_;
  std::set<std::string, std::less<>> known_;
};

}  // namespace sandfleet
