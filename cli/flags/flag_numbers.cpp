#include "cli/flags/flag_numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <string>

#include "cli/csv/characters.hpp"
#include "cli/csv/input.hpp"
#include "cli/csv/numbers.hpp"
#include "cli/csv/size_columns.hpp"
#include "cli/csv/time_units.hpp"

namespace sandfleet {
namespace {

enum class Quantity : std::uint8_t { count, dollars, fine_dollars, seconds, days, gib, share, other };

// A flag's name gives its unit, as a config key's does.
Quantity quantity_of(std::string_view flag, bool must_be_whole) {
  const auto has = [flag](std::string_view part) { return flag.find(part) != std::string_view::npos; };
  if (has("-usd")) return has("-per-hour") || has("tolerance") ? Quantity::fine_dollars : Quantity::dollars;
  if ((flag.ends_with("-s") && !flag.ends_with("-per-s")) || flag == "--timeout" || flag == "--ttl")
    return Quantity::seconds;
  if (flag.ends_with("-days")) return Quantity::days;
  if (flag.ends_with("-gib")) return Quantity::gib;
  if (flag.ends_with("-target")) return Quantity::share;
  const bool is_count = must_be_whole || has("-per-day") || has("-per-host") || has("-hosts") || has("-warm");
  return is_count ? Quantity::count : Quantity::other;
}

const char* examples_of(Quantity quantity) {
  switch (quantity) {
    case Quantity::count:
      return "a number, such as 15000, 15k or 2M";
    case Quantity::dollars:
    case Quantity::fine_dollars:
      return "an amount of US dollars, such as 0.75, 2000 or 2k";
    case Quantity::seconds:
      return "a length of time, such as 90, 250ms or 2m";
    case Quantity::days:
      return "a length of time, such as 7 or 36h";
    case Quantity::gib:
      return "an amount of memory, such as 4 or 512MiB";
    case Quantity::share:
      return "a share, such as 0.99 or 99%";
    case Quantity::other:
      break;
  }
  return "a number, such as 2 or 0.5";
}

std::optional<double> seconds_in(std::string_view unit) {
  const auto length = csv::time_unit_named(unit);
  return length ? std::optional(std::chrono::duration<double>(*length).count()) : std::nullopt;
}

// The figure in the flag's own unit. Empty if the flag does not take that unit.
std::optional<double> converted(double figure, std::string_view unit, Quantity quantity) {
  if (unit.empty()) return figure;
  if (quantity == Quantity::share) return unit == "%" ? std::optional(figure / 100) : std::nullopt;
  std::optional<double> factor;
  if (quantity == Quantity::seconds) {
    factor = seconds_in(unit == "m" ? "min" : unit);
  } else if (quantity == Quantity::days) {
    if (const auto seconds = seconds_in(unit)) return figure * *seconds / 86'400;  // A bare m may mean months.
  } else if (quantity == Quantity::gib) {
    factor = csv::memory_unit_named(unit);
  } else if (unit == "k" || unit == "K") {
    factor = 1e3;
  } else if (unit == "M") {  // A small m may mean thousandths.
    factor = 1e6;
  }
  return factor ? std::optional(figure * *factor) : std::nullopt;
}

std::string without_dollars(std::string_view text) {
  const std::string sign = csv::take_prefix(text, "-") ? "-" : "";
  for (const std::string_view currency : {"US$", "$", "USD", "usd"}) {
    if (csv::take_prefix(text, currency) || csv::take_suffix(text, currency)) break;
  }
  return sign + std::string(csv::trimmed(text));
}

// A shell takes the $2 of $2000, $2,000 or $2.50 for a variable, and passes on only the rest.
void refuse_rest_of_amount(std::string_view flag, std::string_view text) {
  std::string_view figure = csv::trimmed(text);
  csv::take_prefix(figure, "-");
  const bool has_leading_zero = figure.size() > 1 && figure[0] == '0' && csv::is_digit(figure[1]);
  if (!has_leading_zero && !figure.starts_with(',') && !figure.starts_with('.')) return;
  throw std::runtime_error(
      fmt::format("{}: {} looks like what a shell leaves of an amount with a $: write it as 2000, 0.5 or '$2000'", flag,
                  csv::in_quotes(text)));
}

// Chooses between the two readings of 15,000 or 15.000, which are numbers with either decimal mark. Throws if the
// point's reading is not the likely one.
double settle_marks(std::string_view flag, std::string_view text, Quantity quantity, double with_point,
                    double with_comma) {
  const bool has_comma = text.find(',') != std::string_view::npos;
  // Counts and sums of money are often in the thousands, and rarely have three decimals. For other quantities it is the
  // reverse.
  const bool is_often_thousands = quantity == Quantity::count || quantity == Quantity::dollars;
  if (has_comma == is_often_thousands) return with_point;
  const double thousands = has_comma ? with_point : with_comma;
  const double decimals = has_comma ? with_comma : with_point;
  throw std::runtime_error(fmt::format("{}: {} may have thousands or decimals: write {} or {:.4f}", flag,
                                       csv::in_quotes(text), thousands, decimals));
}

}  // namespace

double read_flag_number(std::string_view flag, std::string_view text, bool must_be_whole) {
  const Quantity quantity = quantity_of(flag, must_be_whole);
  const bool is_money = quantity == Quantity::dollars || quantity == Quantity::fine_dollars;
  if (is_money) refuse_rest_of_amount(flag, text);
  const std::string bare = is_money ? without_dollars(csv::trimmed(text)) : std::string(csv::trimmed(text));
  auto [figure, unit] = csv::split_unit(bare);
  if (unit.empty() && csv::take_suffix(figure, "%")) unit = "%";

  const auto read_with = [&, figure = figure, unit = unit](DecimalMark mark) {
    const std::optional<double> number = csv::parse_number(csv::trimmed(figure), mark);
    return number && std::isfinite(*number) ? converted(*number, unit, quantity) : std::nullopt;
  };
  const std::optional<double> with_point = read_with(DecimalMark::point);
  const std::optional<double> with_comma = read_with(DecimalMark::comma);
  if (!with_point && !with_comma) {
    throw std::runtime_error(fmt::format("{} must be {}, not {}", flag, examples_of(quantity), csv::in_quotes(text)));
  }
  double value = with_point ? *with_point : *with_comma;
  if (with_point && with_comma && *with_point != *with_comma) {
    value = settle_marks(flag, text, quantity, *with_point, *with_comma);
  }
  // In binary, 1.1k is a hair over 1100.
  if (!unit.empty() && std::abs(value - std::round(value)) < 1e-12 * std::abs(value)) value = std::round(value);
  if (must_be_whole && value != std::floor(value)) {
    throw std::runtime_error(fmt::format("{} must be a whole number, not {}", flag, csv::in_quotes(text)));
  }
  return value;
}

}  // namespace sandfleet
