#include "report/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "report/text.hpp"

namespace sandfleet {
namespace {

// Writes `value`, which must not be negative, with commas between thousands. Trailing zeros are dropped, down to
// `least_decimals`.
std::string grouped(double value, int least_decimals, int significant_digits) {
  constexpr int kMostDecimals = 12;
  const int whole_digits = value > 0 ? static_cast<int>(std::floor(std::log10(value))) + 1 : 1;
  int decimals = std::clamp(significant_digits - whole_digits, least_decimals, kMostDecimals);
  std::string text = fmt::format("{:.{}f}", value, decimals);
  for (; decimals > least_decimals && text.ends_with('0'); --decimals) text.pop_back();
  if (text.ends_with('.')) text.pop_back();
  for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string length_of_time(double seconds) {
  if (seconds >= 2 * 3600) return grouped(seconds / 3600, 0, 3) + " h";
  if (seconds >= 600) return grouped(seconds / 60, 0, 3) + " min";
  if (seconds >= 1 || seconds == 0) return grouped(seconds, 0, 3) + " s";
  return grouped(seconds * 1000, 0, 3) + " ms";
}

std::string percentage(double share) {
  if (share > 0 && share < 0.00005) return "<0.01%";
  if (share < 1 && share > 0.99995) return ">99.99%";
  return grouped(std::round(share * 10'000) / 100, 0, share < 0.1 || share > 0.98 ? 4 : 3) + "%";
}

std::string magnitude(double value, Unit unit) {
  switch (unit) {
    case Unit::count:
      return grouped(std::round(value), 0, 0);
    case Unit::seconds:
      return length_of_time(value);
    case Unit::milliseconds:
      return length_of_time(value / 1000);
    case Unit::usd:
      return "$" + grouped(value, 2, 2);
    case Unit::share:
      return percentage(value);
    default:
      return grouped(value, 0, 3);
  }
}

}  // namespace

std::string format_number(double value, Unit unit) {
  if (!std::isfinite(value)) return fmt::format("{}", value);
  const std::string text = magnitude(std::abs(value), unit);
  return value < 0 && text != magnitude(0, unit) ? "-" + text : text;
}

std::string format_cell(const Cell& cell, Unit unit) {
  if (const auto* text = std::get_if<std::string>(&cell)) return printable(*text);
  if (const auto* number = std::get_if<double>(&cell)) return format_number(*number, unit);
  return "";
}

std::string counted(double count, std::string_view noun) {
  const std::string figure = format_number(count, Unit::number);
  return fmt::format("{} {}{}", figure, noun, figure == "1" ? "" : noun.ends_with('x') ? "es" : "s");
}

}  // namespace sandfleet
