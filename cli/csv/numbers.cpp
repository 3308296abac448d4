#include "cli/csv/numbers.hpp"

#include <charconv>
#include <limits>
#include <string>

#include "cli/csv/characters.hpp"

namespace sandfleet::csv {
namespace {

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.begin(), end, value);
  if (stop != end || error == std::errc::invalid_argument) return std::nullopt;
  return error == std::errc() ? value : std::numeric_limits<double>::infinity();
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_thousands_mark(std::string_view& text, DecimalMark mark) {
  return take_prefix(text, mark == DecimalMark::point ? "," : ".") || take_space(text) || take_prefix(text, "'") ||
         take_prefix(text, "’");
}

}  // namespace

std::optional<double> parse_number(std::string_view text, DecimalMark mark) {
  if (mark == DecimalMark::point) {
    if (const auto value = parse_plain(text)) return value;
  }
  std::string plain;
  if (take_prefix(text, "-") || take_prefix(text, "−")) {
    plain = "-";
  } else {
    take_prefix(text, "+");
  }
  const std::string_view leading = take_digits(text);
  plain += leading;
  const bool may_have_groups = !leading.empty() && leading.size() <= 3 && leading.front() != '0';
  while (take_thousands_mark(text, mark)) {
    const std::string_view group = take_digits(text);
    if (!may_have_groups || group.size() != 3) return std::nullopt;
    plain += group;
  }
  if (take_prefix(text, mark == DecimalMark::point ? "." : ",")) plain += '.';
  if (plain.empty() && text.starts_with('-')) return std::nullopt;
  return parse_plain(plain += text);
}

std::optional<DecimalMark> decimal_mark_shown(std::string_view text) {
  const bool takes_point = parse_number(text, DecimalMark::point).has_value();
  if (takes_point == parse_number(text, DecimalMark::comma).has_value()) return std::nullopt;
  return takes_point ? DecimalMark::point : DecimalMark::comma;
}

FigureAndUnit split_unit(std::string_view text) {
  std::string_view figure = text;
  while (!figure.empty() && is_letter(figure.back())) figure.remove_suffix(1);
  take_suffix(figure, "µ");
  return {trimmed(figure), text.substr(figure.size())};
}

}  // namespace sandfleet::csv
